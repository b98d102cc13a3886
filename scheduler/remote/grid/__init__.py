"""The grid universe: keeps each job in step with its launch, which is one attempt to run it on a back end."""
