"""Agent requests: what the server asks besides runs, such as to read a file. Begin at handlers.py."""
