"""The root of the REST API, and its reference page. The routes are in each feature's api.py."""
