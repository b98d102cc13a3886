"""The server's side of jobs' files: the spool, uploads, output, and errands for agents."""
