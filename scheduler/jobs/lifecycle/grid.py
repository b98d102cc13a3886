"""Grid jobs, which run on a remote resource and so have a launch in place of a run."""

from __future__ import annotations

from collections.abc import Collection

from caraway.language.values import quote
from caraway.protocol import Usage
from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.attributes import set_grid_attributes, without
from scheduler.jobs.lifecycle.history import leave_queue_if_done
from scheduler.jobs.transitions import Move
from scheduler.models import Event, Job


def open_launch(ledger: Ledger, job: Job, stale_attributes: Collection[str]) -> None:
    """Mark a job as having a launch, and drop the attributes that an earlier launch reported."""
    writes.update(ledger, job, away=True, attributes=without(job.attributes, stale_attributes))


def record_launched(ledger: Ledger, job: Job, resource: str, remote_id: str) -> None:
    """Record that the resource has accepted the job. The job stays idle until it starts there."""
    set_grid_attributes(ledger, job, {"GridJobId": quote(f"{resource} {remote_id}")})
    writes.record(ledger, job, Event.Kind.LAUNCHED, resource=resource, remote_id=remote_id)


def start_on_grid(ledger: Ledger, job: Job, resource: str, host: str, counts_as_start: bool) -> None:
    """Record that an idle job is running on its resource. One that only resumes is not counted again."""
    writes.move(
        ledger,
        job,
        Move.START,
        starts=job.starts + counts_as_start,
        host=host,
        exit_code=None,
        exit_signal=None,
        started_at=ledger.now,
        first_started_at=job.first_started_at or ledger.now,
        deadline=None,
    )
    writes.record(ledger, job, Event.Kind.STARTED, host=host, resource=resource)


def record_grid_usage(ledger: Ledger, job: Job, usage: Usage) -> None:
    writes.update(
        ledger,
        job,
        user_cpu=usage.user_cpu,
        system_cpu=usage.system_cpu,
        peak_memory_kb=usage.peak_memory_kb or None,
    )


def close_launch(ledger: Ledger, job: Job) -> None:
    """Record that nothing of the job is left on its resource, so it may leave the queue or launch again."""
    writes.update(ledger, job, away=False)
    leave_queue_if_done(ledger, job)
