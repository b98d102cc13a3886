"""Telling users, by mail and by webhook, that a submission has ended or needs attention.

Submitting creates a Watch (`scheduler.submit.subscriptions`), and nothing else on a job's path knows of
notifications. A task with a queue of its own turns watches into notifications (`triggers`), words them
(`summary`) and sends them (`delivery`).
"""
