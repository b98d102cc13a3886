"""A run from its match to its end, and what its agent reports on the way."""

from __future__ import annotations

from caraway.errors import Conflict
from caraway.protocol import MOST_LEFT_BEHIND, Ended
from scheduler.jobs import deferral, writes
from scheduler.jobs.ads import PROCESS_LIMIT_ERROR, SETUP_STEP, TRANSFER_ERROR, JobAd
from scheduler.jobs.columns import JobColumns
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.attributes import annotate
from scheduler.jobs.lifecycle.usage import take_back_run_time
from scheduler.jobs.transitions import Move
from scheduler.models import Event, Job, Run

SHORTEST_LEASE = 4.0  # seconds: an agent sends four heartbeats in each lease
LONGEST_LEASE = 1e9


def start(ledger: Ledger, job: Job, run: Run) -> None:
    """Match an idle job: it becomes running, with this unsaved run as its claim on a slot."""
    if job.run is not None:
        raise Conflict("Cannot start a job whose last run has not ended.")
    record_match(ledger, job, run)
    if job.deadline is not None:
        run.not_before = deferral.start_time(JobAd(job)) or 0
    open_run(ledger, job, run)


def record_match(ledger: Ledger, job: Job, run: Run) -> None:
    writes.move(ledger, job, Move.START, **matched_columns(job, run))
    writes.record(ledger, job, Event.Kind.MATCHED, host=run.host)


def matched_columns(job: Job, run: Run) -> JobColumns:
    return {
        "matches": job.matches + 1,
        "host": run.host,
        "cpus": run.cpus,
        "memory_mb": run.memory_mb,
        "disk_kb": run.disk_kb,
        "started_at": run.created_at,
        "first_started_at": job.first_started_at or run.created_at,
    }


def open_run(ledger: Ledger, job: Job, run: Run) -> None:
    """The job's lease is copied to the run, so that an edit cannot make server and agent disagree on it."""
    lease_seconds = JobAd(job).number("JobLeaseDuration") or 0
    if lease_seconds > 0:
        run.lease_seconds = float(min(max(lease_seconds, SHORTEST_LEASE), LONGEST_LEASE))
    writes.open_run(ledger, job, run)


def record_start(ledger: Ledger, job: Job, run: Run, at: float, finished: bool = False) -> None:
    """Record that a run's program has started. A repeated report changes nothing.

    The user log leaves out the start of a run that is being stopped, unless it has `finished` all the same.
    """
    if run.started_at is not None:
        return
    at = max(at, run.created_at)
    writes.update_run(ledger, run, started_at=at)
    show_transfer_error(ledger, job, run, "")
    show_setup_step(ledger, job, "")
    if PROCESS_LIMIT_ERROR in job.attributes:
        annotate(ledger, job, PROCESS_LIMIT_ERROR, "")
    writes.update(ledger, job, starts=job.starts + 1, started_at=at)
    if not run.stopping:
        writes.update(ledger, job, deadline=None, exit_code=None, exit_signal=None)
    writes.record(
        ledger,
        job,
        Event.Kind.STARTED,
        logged=finished or not run.stopping,
        run=run.id,
        host=run.host,
        cpus=run.cpus,
        memory_mb=run.memory_mb,
        disk_kb=run.disk_kb,
    )


def show_transfer_error(ledger: Ledger, job: Job, run: Run, error: str) -> None:
    """Show on a run and its job why their files are not moving. An empty `error` clears that."""
    if error != run.transfer_error:
        writes.update_run(ledger, run, transfer_error=error)
        annotate(ledger, job, TRANSFER_ERROR, error)


def show_setup_step(ledger: Ledger, job: Job, step: str) -> None:
    """Show on a job what its machine is doing for it, such as a build. An empty `step` clears that."""
    if step or SETUP_STEP in job.attributes:
        annotate(ledger, job, SETUP_STEP, step)


def close_run(ledger: Ledger, job: Job, run: Run, report: Ended, at: float) -> None:
    """End a run, which frees its slot. The caller must go on to decide what becomes of the job."""
    writes.close_run(
        ledger,
        job,
        run,
        ended_at=at,
        ending=report.ending.value,
        exit_code=report.exit_code,
        exit_signal=report.signal,
    )
    if report.left_behind:
        writes.update_run(ledger, run, left_behind="\n".join(report.left_behind[: MOST_LEFT_BEHIND + 1]))
    if report.landed:
        writes.update_run(ledger, run, landed=report.landed)
    show_transfer_error(ledger, job, run, "")
    show_setup_step(ledger, job, "")


def reopen_run(ledger: Ledger, job: Job, run: Run) -> None:
    """Give an idle or held job back a run that was written off when its lease ended, but had finished.

    The run is marked as stopping, so the job waits for its result and is not matched meanwhile.
    """
    assert run.ended_at is not None
    counted_seconds = 0 if run.started_at is None else run.ended_at - run.started_at
    take_back_run_time(ledger, job, run, counted_seconds)
    writes.update(ledger, job, auto_cluster_id=None)
    writes.reopen_run(ledger, job, run)
    writes.update_run(ledger, run, order=Run.Order.STOP.value)
