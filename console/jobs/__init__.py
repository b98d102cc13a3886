"""Jobs: the table, one job's pages, actions, events and why a job waits."""
