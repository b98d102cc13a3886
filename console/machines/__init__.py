"""Machines and their slots: watching, adding and draining them."""
