"""`caraway` and the condor_* commands: a REST client that never imports Django.

Scripts call condor_q, condor_history and the actions on jobs in loops, so those keep off argparse,
http.client, json, pathlib, re, socket and typing. Each takes about as long to import as Python to start.
"""
