"""The agent: what runs on each machine. It does not import Django."""
