"""The server's side of jobs' files: the spool, each job's plan for its files, and requests to agents."""
