"""Streams that only read: a user's files, and a run's folder and processes."""
