"""What the end of a run means for its job."""

from __future__ import annotations

from caraway.protocol import Ended, Ending, Failure
from caraway.protocol.hold_codes import HoldCode
from scheduler.execution import disk_retries, interactive, memory_retries
from scheduler.execution.blame import Blamer
from scheduler.files import checkpoints, undelivered
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run, State
from scheduler.policy import verdicts
from scheduler.policy.exits import apply_exit_policy
from scheduler.policy.hindsight import PROMPT_SECONDS


def end_run(ledger: Ledger, job: Job, run: Run, report: Ended, blamer: Blamer | None = None) -> None:
    """Close the run, which frees its slot, and change the job's state unless a stop order already did.

    A program that exited by itself keeps its result even if an order was on its way, unless its job was
    removed. Without a `blamer`, a failure is the job's own.
    """
    began_at = run.started_at or run.created_at
    ended_at = max(ledger.now - report.age, began_at)
    exited_at = max(ended_at - report.transfer_seconds, began_at)
    finished = report.ending == Ending.EXITED and job.state != State.REMOVED
    if report.duration is not None:
        lifecycle.record_start(ledger, job, run, exited_at - report.duration, finished)
    if run.started_at is not None:
        lifecycle.record_usage(ledger, job, run, report.usage)
        lifecycle.add_run_time(ledger, job, run, exited_at - run.started_at)
    lifecycle.record_inputs(ledger, job, run, report.usage.inputs, run.started_at or ended_at)
    # Policy asked whether the job was still running, and it was: a time limit may apply after all
    outlived_check = run.checked_at is not None and exited_at > run.checked_at + PROMPT_SECONDS
    if outlived_check and report.duration is not None and not run.stopping:
        verdicts.judge_ended(ledger, job, ledger.now - exited_at)
        finished = finished and not run.stopping
    lifecycle.close_run(ledger, job, run, report, ended_at)
    lifecycle.record_outputs(ledger, job, run, report.usage.outputs, exited_at)
    if interactive.settle(ledger, job, run, report):
        return
    if run.stopping and finished:  # it exited before the hold or the eviction reached it
        apply_result(ledger, job, run, None, exited_at)
    elif run.stopping:
        lifecycle.leave_queue_if_done(ledger, job)
    elif report.ending == Ending.OUT_OF_MEMORY:
        memory_retries.retry_or_hold(ledger, job, run, max(report.usage.peak_memory_kb, run.peak_memory_kb))
    elif report.ending == Ending.OUT_OF_DISK:
        disk_retries.retry_or_hold(ledger, job, run, report.note)
    elif report.ending not in (Ending.EXITED, Ending.FAILED):
        reason = report.note or "Its machine stopped it."
        lifecycle.evict(ledger, job, reason, started=run.started_at is not None, run=run.id)
    elif not (blamer and blamer.excuse_or_doubt(job, run, report.failure)):
        apply_result(ledger, job, run, report.failure, exited_at)


def apply_result(
    ledger: Ledger, job: Job, run: Run, failure: Failure | None, exited_at: float | None = None
) -> None:
    """Make a closed run's result its job's: apply the exit policy to an exit, and hold for a failure."""
    exit_code = run.exit_code
    exit_signal = run.exit_signal
    exited = run.ending == Ending.EXITED
    only_delivered = exited and run.started_at is None
    earlier = undelivered.run_of(job) if only_delivered else None
    if earlier:
        # This run only delivered the earlier one's outputs, so the exit policy and the user log go by that
        lifecycle.credit_earlier_run(ledger, job, run, earlier)
        run = earlier
        exited_at = earlier.ended_at
    if failure and failure.outputs_kept:
        undelivered.remember(ledger, job, run)
    elif exited or run.started_at is not None:
        undelivered.discard(ledger, job)
    if exited:
        lifecycle.record_exit(ledger, job, exit_code, exit_signal)
        seconds_ago = ledger.now - (exited_at or ledger.now)
        apply_exit_policy(ledger, job, seconds_ago, run=run.id, exit_code=exit_code, exit_signal=exit_signal)
        if job.state == State.COMPLETED:
            lifecycle.commit_time(ledger, job, run, job.last_wall_seconds or 0)
            checkpoints.discard(job)
            if exited_at and seconds_ago > PROMPT_SECONDS:
                lifecycle.backdate_completion(ledger, job, exited_at)
    else:
        failure = failure or Failure(reason="The machine gave no reason.", code=HoldCode.Unspecified)
        lifecycle.hold_failed(ledger, job, run, failure)
