"""Telling users, by mail and by webhook, that a submission has ended or needs attention.

Submitting leaves a Watch (`subscribing`), and nothing else on a job's path knows of notices. A task on a
queue of its own turns watches into messages (`noticing`, `summary`) and sends them (`delivery`).
"""
