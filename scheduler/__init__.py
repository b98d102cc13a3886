"""The domain: jobs, machines and the rules between them. It knows nothing of `console`."""

__version__ = "0.1.0"
