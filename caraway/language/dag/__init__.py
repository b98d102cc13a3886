"""HTCondor's DAG files.

`reader.read` turns files into a Workflow. It asks a function for each file's text, so the same code serves
the command and the server, which never opens a user's path.
"""
