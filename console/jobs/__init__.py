"""Finding jobs, and putting one into words or back into a submit file."""
