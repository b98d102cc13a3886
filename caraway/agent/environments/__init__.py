"""Environments that a machine builds from a job's `environment_file`, with uv or micromamba."""
