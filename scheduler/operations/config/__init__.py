"""Changing the pool's configuration."""
