"""Removing, evicting and suspending jobs."""

from __future__ import annotations

from typing import Unpack

from caraway.errors import Conflict
from caraway.language.interactive import is_interactive
from scheduler.jobs import writes
from scheduler.jobs.ads import JobAd
from scheduler.jobs.columns import JobColumns
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.admission import wait_again
from scheduler.jobs.lifecycle.evidence import Evidence, interruption
from scheduler.jobs.lifecycle.history import leave_queue_if_done
from scheduler.jobs.lifecycle.holds import leaving_held
from scheduler.jobs.lifecycle.orders import give_order, stop_run
from scheduler.jobs.transitions import Move
from scheduler.models import Event, Job, Run, State


def remove(ledger: Ledger, job: Job, reason: str, **evidence: Unpack[Evidence]) -> None:
    """Remove a job. It stays in the queue until its run has stopped, and that run's result is discarded."""
    columns: JobColumns = {"remove_reason": reason, "deadline": None, "failed": False, **leaving_held(job)}
    writes.move(ledger, job, Move.REMOVE, **columns)
    writes.record(ledger, job, Event.Kind.REMOVED, reason, **interruption(job), **evidence)
    if job.run is not None and not is_interactive(JobAd(job)):  # whose user's saved files are always kept
        writes.update_run(ledger, job.run, discarded=True)
    stop_run(ledger, job)
    leave_queue_if_done(ledger, job)


def evict(
    ledger: Ledger,
    job: Job,
    reason: str,
    fast: bool = False,
    started: bool = True,
    **evidence: Unpack[Evidence],
) -> None:
    """Send a running job back to the queue. It is not matched again until its run has ended.

    `fast` allows no grace time. The user log shows the eviction only if the program had started, which
    for a run that is already closed the caller says by `started`.
    """
    started = started and (job.run is None or job.run.started_at is not None)
    writes.move(ledger, job, Move.REQUEUE)
    writes.record(ledger, job, Event.Kind.EVICTED, reason, logged=started, **interruption(job), **evidence)
    give_order(ledger, job, Run.Order.KILL if fast else Run.Order.STOP)
    wait_again(ledger, job)


def suspend(ledger: Ledger, job: Job, reason: str) -> None:
    """Pause a running job's processes. It keeps its slot."""
    if job.state == State.RUNNING and job.run is None:
        raise Conflict("Cannot suspend a job that has no process.")
    writes.move(ledger, job, Move.SUSPEND, suspensions=job.suspensions + 1)
    give_order(ledger, job, Run.Order.SUSPEND)
    writes.record(ledger, job, Event.Kind.SUSPENDED, reason)


def resume(ledger: Ledger, job: Job, reason: str) -> None:
    """Let a suspended job's processes continue."""
    writes.move(ledger, job, Move.CONTINUE)
    give_order(ledger, job, Run.Order.RUN)
    writes.record(ledger, job, Event.Kind.CONTINUED, reason)
