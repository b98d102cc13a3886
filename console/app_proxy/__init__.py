"""Serves users' apps, such as JupyterLab, from an origin that is not the console's."""
