"""Snapshot in, plan out. Nothing here reads a database or a clock."""
