"""What a laptop or an execute machine needs: the commands, their client and the agent. No Django."""

__version__ = "0.1.0"

HTCONDOR_VERSION = (25, 14, 1)
"""The release whose languages and commands these follow. Tools and `if version` compare with it."""
HTCONDOR_DATE = "2026-10-16"
