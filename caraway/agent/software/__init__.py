"""The software that jobs bring with them: fetching or building it, and keeping it for the next job."""
