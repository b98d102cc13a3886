"""Calls to a real HTCondor, for the attached pools and the `condor` back end."""
