"""What a run's start, usage and end mean for its job."""

from __future__ import annotations

from typing import Any

from caraway.protocol import MOST_LEFT_BEHIND, Ended, Ending, Failure, Usage
from caraway.protocol.hold_codes import HoldCode
from scheduler.execution.blame import Blamer, show_transfer_error
from scheduler.files import undelivered
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job, Run, State
from scheduler.policy import verdicts
from scheduler.policy.exits import apply_exit_policy
from scheduler.policy.hindsight import PROMPT_SECONDS


def record_start(ledger: Ledger, job: Job, run: Run, at: float, finished: bool = False) -> None:
    """The log leaves out the start of a run that is being stopped, unless it has `finished` all the same."""
    if run.started_at is not None:
        return
    at = max(at, run.created_at)
    ledger.change_run(run, started_at=at)
    show_transfer_error(ledger, job, run, "")
    ledger.change(job, starts=job.starts + 1, started_at=at)
    if not run.stopping:
        ledger.change(job, deadline=None, exit_code=None, exit_signal=None)
    claim: dict[str, Any] = {"cpus": run.cpus, "memory_mb": run.memory_mb, "disk_kb": run.disk_kb}
    logged = finished or not run.stopping
    ledger.record(job, Event.Kind.STARTED, logged=logged, run=run.id, host=run.host, **claim)


def record_usage(ledger: Ledger, job: Job, run: Run, usage: Usage) -> None:
    columns = {
        "user_cpu": max(usage.user_cpu, run.user_cpu),
        "system_cpu": max(usage.system_cpu, run.system_cpu),
        "peak_memory_kb": max(usage.peak_memory_kb, run.peak_memory_kb),
    }
    ledger.change_run(run, **columns)
    ledger.change(job, **columns)


def end_run(ledger: Ledger, job: Job, run: Run, report: Ended, blamer: Blamer | None = None) -> None:
    """Close the run, which frees its slot, and move the job on unless stopping the run did that.

    A program that ended by itself has its result, whatever order was on its way, unless its job was removed.
    """
    began_at = run.started_at or run.created_at
    at = max(ledger.now - report.age, began_at)
    exited_at = max(at - report.transfer_seconds, began_at)
    finished = report.ending == Ending.EXITED and job.state != State.REMOVED
    if report.duration is not None:
        record_start(ledger, job, run, exited_at - report.duration, finished)
    if run.started_at is not None:
        record_usage(ledger, job, run, report.usage)
        ledger.change(job, wall_seconds=job.wall_seconds + exited_at - run.started_at)
    outlived_a_limit = run.checked_at is not None and exited_at > run.checked_at + PROMPT_SECONDS
    if outlived_a_limit and report.duration is not None and not run.stopping:
        verdicts.judge_ended(ledger, job, ledger.now - exited_at)
        finished = finished and not run.stopping
    ending = {"exit_code": report.exit_code, "exit_signal": report.signal}
    ledger.close_run(job, run, ended_at=at, ending=report.ending.value, **ending)
    if report.left_behind:
        ledger.change_run(run, left_behind="\n".join(report.left_behind[: MOST_LEFT_BEHIND + 1]))
    show_transfer_error(ledger, job, run, "")
    if run.stopping and finished:  # before the hold or the eviction reached it
        apply_result(ledger, job, run, None, exited_at)
    elif run.stopping:
        lifecycle.settle(ledger, job)
    elif report.ending not in (Ending.EXITED, Ending.FAILED):
        reason = report.note or "Its machine stopped it."
        lifecycle.evict(ledger, job, reason, started=run.started_at is not None, run=run.id)
    elif not (blamer and blamer.spares(job, run, report.failure)):
        apply_result(ledger, job, run, report.failure, exited_at)


def apply_result(
    ledger: Ledger, job: Job, run: Run, failure: Failure | None, exited_at: float | None = None
) -> None:
    """Make the exit or the failure of a closed run its job's own."""
    ending: dict[str, Any] = {"exit_code": run.exit_code, "exit_signal": run.exit_signal}
    exited = run.ending == Ending.EXITED
    if exited and run.started_at is None and (earlier := undelivered.run_of(job)):
        # It only delivered that run's outputs, so the exit policy and the user log go by that run
        ledger.change_run(run, left_behind=earlier.left_behind)
        ledger.change(
            job, host=earlier.host, started_at=earlier.started_at, entered_state_at=earlier.created_at
        )
        run, exited_at = earlier, earlier.ended_at
    if failure and failure.outputs_kept:
        undelivered.remember(ledger, job, run)
    elif exited or run.started_at is not None:
        undelivered.discard(ledger, job)
    if exited:
        ledger.change(job, completions=job.completions + 1, **ending)
        seconds_ago = ledger.now - (exited_at or ledger.now)
        apply_exit_policy(ledger, job, seconds_ago, run=run.id, **ending)
        if job.state == State.COMPLETED and seconds_ago > PROMPT_SECONDS:
            ledger.change(job, completed_at=exited_at)
    else:
        failure = failure or Failure(reason="The machine gave no reason.", code=HoldCode.Unspecified)
        ledger.change(job, **ending)
        lifecycle.hold(ledger, job, failure.reason, failure.code, failure.subcode, run=run.id)
