"""Deciding, by how sibling jobs fared, whether a failure was the job's or the machine's."""
