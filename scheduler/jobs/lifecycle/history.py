"""Finished jobs leaving the queue for history."""

from __future__ import annotations

from caraway.errors import Conflict
from caraway.language.values import is_true
from scheduler.jobs import writes
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.orders import kill_run
from scheduler.models import Event, Job, State
from scheduler.models.jobs import FINISHED


def leave_queue_if_done(ledger: Ledger, job: Job) -> None:
    """Move a finished job to history, unless its run or launch is still open or leave_in_queue keeps it."""
    if job.state not in FINISHED or job.left_at is not None:
        return
    if job.run is not None or job.away:
        return
    if job.has_policy and job.in_queue and is_true(JobAd(job).value("LeaveJobInQueue")):
        return
    writes.update(ledger, job, in_queue=False, left_at=ledger.now)


def dismiss(ledger: Ledger, job: Job, reason: str) -> None:
    """Send a removed job to history whatever its leave_in_queue says, as soon as its processes are gone."""
    if job.state != State.REMOVED or job.left_at is not None:
        raise Conflict("Only a job that is removed, and still in the queue, can be forced out of it.")
    writes.update(ledger, job, attributes=job.attributes | {"LeaveJobInQueue": "false"}, away=False)
    writes.record(ledger, job, Event.Kind.DISMISSED, reason)
    if job.run is not None:
        writes.update_run(ledger, job.run, discarded=True)
    kill_run(ledger, job)
    leave_queue_if_done(ledger, job)
