"""The domain: jobs, machines and the rules between them. It knows nothing of `console`."""
