"""Starting a pool on one machine."""
