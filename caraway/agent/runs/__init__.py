"""The runs on this machine, from the order to start one until its result. Begin at manager.py."""
