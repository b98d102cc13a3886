"""Moving files, for agents, the spool and the commands alike. It does not import Django.

reader.py turns files into items, bundles.py turns items into a stream of bytes and back, and writer.py turns
items into files.
"""
