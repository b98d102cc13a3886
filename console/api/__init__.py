"""The REST API. Each file holds the routes of one subject, and root.py lists them."""
