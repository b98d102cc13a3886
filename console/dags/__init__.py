"""Submitting DAGs and following their nodes."""
