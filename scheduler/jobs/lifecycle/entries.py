"""An owner getting inside their running job."""

from __future__ import annotations

from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job


def record_entry(ledger: Ledger, job: Job, words: str, way: str, visit: str) -> None:
    """Record the event. The job itself does not change."""
    writes.record(ledger, job, Event.Kind.ENTERED, words, way=way, visit=visit)
