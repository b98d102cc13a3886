"""Shells and commands that a job's owner runs inside it. The supervisor starts each, as one of the run."""
