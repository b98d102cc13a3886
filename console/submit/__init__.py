"""Submitting from the browser: the Submit page, previews, templates and submitting again."""
