"""The table of jobs, what can be done from it, and the pages of one job."""
