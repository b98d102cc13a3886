"""The domain: jobs, machines and the rules between them. It knows nothing of `console`."""

__version__ = "0.1.0"

HTCONDOR_VERSION, HTCONDOR_DATE = (25, 14, 1), "2026-10-16"
"""The release whose languages and commands these follow. Tools and `if version` compare with it."""
