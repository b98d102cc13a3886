"""Migration 0023 imports `keys` from here, and migrations are never edited. Nothing else may import this."""

from scheduler.accounts import keys

__all__ = ["keys"]
