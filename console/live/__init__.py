"""Sockets: those of live pages, and those of agents."""
