"""The grid universe: keeps each job in step with its launch on a back end."""
