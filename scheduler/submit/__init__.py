"""From a submit description and its files to queued jobs."""
