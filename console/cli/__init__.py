"""`caraway` and the condor_* commands: a REST client that never imports Django.

Scripts call these in loops, so they keep off argparse, http.client, pathlib, typing and dataclasses, each of
which costs about as much to import as Python takes to start.
"""
