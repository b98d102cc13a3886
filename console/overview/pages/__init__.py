"""The Overview page with its charts, the page of what needs attention, and the search page."""
