"""What the end of a run means for its job."""

from __future__ import annotations

from caraway.protocol import Ended, Ending, Failure
from caraway.protocol.hold_codes import HoldCode
from scheduler.execution.blame import Blamer
from scheduler.files import undelivered
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run, State
from scheduler.policy import verdicts
from scheduler.policy.exits import apply_exit_policy
from scheduler.policy.hindsight import PROMPT_SECONDS


def end_run(ledger: Ledger, job: Job, run: Run, report: Ended, blamer: Blamer | None = None) -> None:
    """Close the run, which frees its slot, and move the job on unless stopping the run did that.

    A program that ended by itself has its result, whatever order was on its way, unless its job was removed.
    """
    began_at = run.started_at or run.created_at
    at = max(ledger.now - report.age, began_at)
    exited_at = max(at - report.transfer_seconds, began_at)
    finished = report.ending == Ending.EXITED and job.state != State.REMOVED
    if report.duration is not None:
        lifecycle.record_start(ledger, job, run, exited_at - report.duration, finished)
    if run.started_at is not None:
        lifecycle.record_usage(ledger, job, run, report.usage)
        lifecycle.add_wall_time(ledger, job, exited_at - run.started_at)
    outlived_a_limit = run.checked_at is not None and exited_at > run.checked_at + PROMPT_SECONDS
    if outlived_a_limit and report.duration is not None and not run.stopping:
        verdicts.judge_ended(ledger, job, ledger.now - exited_at)
        finished = finished and not run.stopping
    lifecycle.close_run(ledger, job, run, report, at)
    if run.stopping and finished:  # before the hold or the eviction reached it
        apply_result(ledger, job, run, None, exited_at)
    elif run.stopping:
        lifecycle.leave_queue_if_done(ledger, job)
    elif report.ending not in (Ending.EXITED, Ending.FAILED):
        reason = report.note or "Its machine stopped it."
        lifecycle.evict(ledger, job, reason, started=run.started_at is not None, run=run.id)
    elif not (blamer and blamer.spares(job, run, report.failure)):
        apply_result(ledger, job, run, report.failure, exited_at)


def apply_result(
    ledger: Ledger, job: Job, run: Run, failure: Failure | None, exited_at: float | None = None
) -> None:
    """Make the exit or the failure of a closed run its job's own."""
    exit_code, exit_signal = run.exit_code, run.exit_signal
    exited = run.ending == Ending.EXITED
    if exited and run.started_at is None and (earlier := undelivered.run_of(job)):
        # It only delivered that run's outputs, so the exit policy and the user log go by that run
        lifecycle.credit_earlier_run(ledger, job, run, earlier)
        run, exited_at = earlier, earlier.ended_at
    if failure and failure.outputs_kept:
        undelivered.remember(ledger, job, run)
    elif exited or run.started_at is not None:
        undelivered.discard(ledger, job)
    if exited:
        lifecycle.record_exit(ledger, job, exit_code, exit_signal)
        seconds_ago = ledger.now - (exited_at or ledger.now)
        apply_exit_policy(ledger, job, seconds_ago, run=run.id, exit_code=exit_code, exit_signal=exit_signal)
        if job.state == State.COMPLETED and exited_at and seconds_ago > PROMPT_SECONDS:
            lifecycle.backdate_completion(ledger, job, exited_at)
    else:
        failure = failure or Failure(reason="The machine gave no reason.", code=HoldCode.Unspecified)
        lifecycle.hold_failed(ledger, job, run, failure)
