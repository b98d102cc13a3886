"""The pages' part in jobs that run elsewhere."""
