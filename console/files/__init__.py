"""Uploads and outputs, for users and for agents."""
