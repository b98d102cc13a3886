"""The systems that can run a grid job: one module for each."""
