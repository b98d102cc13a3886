"""Random faults under a mixed load, judged by the records that the jobs keep themselves."""
