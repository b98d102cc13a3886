"""The Interactive page: starting apps such as JupyterLab, and the records that define them."""
