"""The Overview page with its charts, and the search page."""
