"""`caraway` and the condor_* commands: a REST client that never imports Django.

Scripts call these in loops, so the everyday ones keep off argparse, http.client, json, pathlib, re, socket
and typing, each of which costs about as much to import as Python takes to start.
"""
