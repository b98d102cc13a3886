"""The events that only interactive jobs have."""

from __future__ import annotations

from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job


def warn(ledger: Ledger, job: Job, warning: str) -> None:
    writes.record(ledger, job, Event.Kind.WARNED, warning)


def record_ending(ledger: Ledger, job: Job, reason: str) -> None:
    """Record who ends a job, and why. It is running until its agent has stopped it and sent its files."""
    writes.record(ledger, job, Event.Kind.ENDING, reason)
