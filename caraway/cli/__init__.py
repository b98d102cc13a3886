"""`caraway` and the condor_* commands: a REST client that never imports Django.

Each command is a module in `commands`, listed in `registry`. The other modules are what commands share:
parsing flags, selecting jobs, and printing tables and ads.

Scripts call condor_q, condor_history and the actions on jobs in loops, so those avoid argparse, http.client,
json, pathlib, re, socket and typing. Each takes about as long to import as Python takes to start. That is why
modules here define `TYPE_CHECKING = False` themselves, and import what is rarely needed inside a function.
"""
