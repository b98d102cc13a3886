"""Writing jobs' events to their user logs, on an access point. Begin at writer.py."""
