"""The server's side of jobs' files: the spool, uploads, output, and agent requests for agents."""
