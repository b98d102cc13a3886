"""The feed of job events."""
