"""Keeping a pool healthy: heartbeats, measurements, pruning, and checks of its database and spool."""
