"""What an event may keep, besides its reason, to show why it happened."""

from __future__ import annotations

from typing import TypedDict

from scheduler.models import Job
from scheduler.models.jobs import ACTIVE


class Evidence(TypedDict, total=False):
    """Stored under these names in `Event.data`."""

    run: int
    exit_code: int | None
    exit_signal: int | None
    rule: str
    """The attribute or setting whose policy acted."""
    expression: str
    saw: dict[str, str]
    """The value of each attribute that the rule read."""


class Interruption(TypedDict, total=False):
    interrupted: int
    """The id of the run."""


def interruption(job: Job) -> Interruption:
    """For a job that has just moved, the run that the move cuts short, if that run had started."""
    run = job.run
    if run is None or run.started_at is None or job.last_state not in ACTIVE:
        return {}
    return {"interrupted": run.id}
