"""Compares the job ads that Caraway and HTCondor make from the same generated submit descriptions."""
