"""Keeping a pool well: signs of life, measurements, pruning and backups."""
