"""The result of a job's run: its exit status, and then completion, a retry or a hold."""

from __future__ import annotations

from typing import Unpack

from caraway.protocol import Failure
from scheduler.jobs import writes
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.admission import wait_again
from scheduler.jobs.lifecycle.evidence import Evidence
from scheduler.jobs.lifecycle.history import leave_queue_if_done
from scheduler.jobs.lifecycle.holds import hold, releasing
from scheduler.jobs.transitions import Move
from scheduler.models import Event, Job, Run, State


def record_exit(ledger: Ledger, job: Job, exit_code: int | None, exit_signal: int | None) -> None:
    """Give a job its program's exit status. The caller then applies the exit policy, which reads that."""
    writes.update(ledger, job, completions=job.completions + 1, exit_code=exit_code, exit_signal=exit_signal)


def credit_earlier_run(ledger: Ledger, job: Job, run: Run, earlier: Run) -> None:
    """For a run that only delivered an earlier run's outputs: show the job as that earlier run left it."""
    writes.update_run(ledger, run, left_behind=earlier.left_behind, landed=earlier.landed)
    writes.update(
        ledger, job, host=earlier.host, started_at=earlier.started_at, entered_state_at=earlier.created_at
    )


def complete(ledger: Ledger, job: Job, **evidence: Unpack[Evidence]) -> None:
    """Complete a job whose exit is recorded, and whose run, if it had one, is closed.

    A job that was held or requeued after its program had exited is completed too.
    """
    if job.state == State.HELD:
        reason = "It had finished before the hold reached it."
        writes.move(ledger, job, Move.RELEASE, **releasing(job, reason))
        writes.record(ledger, job, Event.Kind.RELEASED, reason)
    if job.state == State.IDLE:
        writes.update(ledger, job, deadline=None)
        move_to_completed(ledger, job, Move.COMPLETE_LATE, evidence)
    else:
        move_to_completed(ledger, job, Move.COMPLETE, evidence)


def move_to_completed(ledger: Ledger, job: Job, move: Move, evidence: Evidence) -> None:
    failed = job.exit_code != JobAd(job).success_code
    writes.move(ledger, job, move, completed_at=ledger.now, failed=failed)
    writes.record(ledger, job, Event.Kind.COMPLETED, **evidence)
    leave_queue_if_done(ledger, job)


def backdate_completion(ledger: Ledger, job: Job, exited_at: float) -> None:
    """Date a completion from the program's exit, when the report of that came late."""
    writes.update(ledger, job, completed_at=exited_at)


def retry(ledger: Ledger, job: Job, reason: str, **evidence: Unpack[Evidence]) -> None:
    """Send a job that has exited back to the queue. One that was vacated or held meanwhile stays so."""
    if job.state not in (State.IDLE, State.HELD):
        writes.move(ledger, job, Move.REQUEUE)
        wait_again(ledger, job)
    writes.record(ledger, job, Event.Kind.RETRIED, reason, **evidence)


def hold_failed(ledger: Ledger, job: Job, run: Run, failure: Failure) -> None:
    """Hold the job of a closed run that could not start, or could not deliver its outputs."""
    writes.update(ledger, job, exit_code=run.exit_code, exit_signal=run.exit_signal)
    hold(ledger, job, failure.reason, failure.code, failure.subcode, run=run.id)
