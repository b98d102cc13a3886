"""The runs of interactive jobs: what their agents are told, and what their ends mean.

Such a job is never started again by itself, since its user's session and files would not come with it.
"""

from __future__ import annotations

from caraway.language.interactive import END_REASON, FOR_A_COMMAND, is_interactive
from caraway.language.values import is_true
from caraway.protocol import Ended, Ending
from caraway.protocol.hold_codes import HoldCode
from caraway.protocol.interactive import Interactive, OwnTerminal
from scheduler.config import knobs
from scheduler.files import checkpoints, space, undelivered
from scheduler.files.plans import FilePlan
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger, with_clusters
from scheduler.models import Event, InteractiveRun, Job, Run, State
from scheduler.policy.interactive import Limits, time_left

LARGEST_TERMINAL = 2**16 - 1
LONGEST_USE_SECONDS = 60.0
LONGEST_GRACE_SECONDS = 20.0  # someone may be waiting for its files


def use_seconds() -> float:
    """How late a report of use may be."""
    return min(Limits.of(knobs()).idle / 10, LONGEST_USE_SECONDS)


def plan_of(ad: JobAd) -> Interactive | None:
    if not is_interactive(ad):
        return None
    settings = knobs()
    is_for_a_command = is_true(ad.value(FOR_A_COMMAND))
    return Interactive(
        use_seconds=use_seconds(),
        abandon_seconds=settings.number("INTERACTIVE_ABANDON_TIME") if is_for_a_command else None,
        busy_cpus=settings.number("INTERACTIVE_BUSY_CPUS") or None,
    )


def terminal_of(plan: FilePlan) -> OwnTerminal | None:
    """The terminal that `caraway run` asks for its command, which does not make the job interactive."""
    if not plan.ad.get("terminalfromclient") or plan.follows_input:
        return None

    def length(name: str, usual: int) -> int:
        return int(min(max(plan.ad.number(name) or usual, 1), LARGEST_TERMINAL))

    rows, columns = length("TerminalRows", 24), length("TerminalColumns", 80)
    return OwnTerminal(term=plan.text("TerminalFromClient") or "xterm", rows=rows, columns=columns)


def warnings_for(run_ids: list[int]) -> dict[int, str]:
    """By run, the warning of each that is near a limit. It goes with the check that the warning asks for."""
    jobs = with_clusters(Job.objects.filter(run__in=run_ids, run__interactive__isnull=False))
    return {
        job.run_id: left.warning for job in jobs if job.run_id and (left := time_left(job)) and left.warning
    }


def may_run_again(job: Job) -> bool:
    """Whether a job is interactive and its run is being stopped for a hold, perhaps one already released."""
    if not is_interactive(JobAd(job)):
        return False
    if job.state == State.IDLE:
        return job.last_state == State.HELD
    return job.state == State.HELD and job.hold_code != HoldCode.InteractiveJobLost


def settle(ledger: Ledger, job: Job, run: Run, report: Ended) -> bool:
    """Decide what becomes of the job of a closed run. False: the rules for any other job apply."""
    if not is_interactive(JobAd(job)) or run.started_at is None:
        return False
    clocks = InteractiveRun.objects.filter(run=run.id)
    ordered_for = clocks.values_list("end_reason", flat=True).first()
    clocks.delete()
    if report.ending in (Ending.EXITED, Ending.FAILED) and not (run.stopping or report.note):
        return False
    if job.state == State.REMOVED:
        lifecycle.leave_queue_if_done(ledger, job)
    elif may_run_again(job):
        pass
    elif report.ending == Ending.EXITED:
        reason = ordered_for or report.note or _why_evicted(job)
        lifecycle.annotate(ledger, job, END_REASON, reason)
        lifecycle.record_exit(ledger, job, run.exit_code, run.exit_signal)
        if report.note and not ordered_for:
            lifecycle.record_ending(ledger, job, reason)
        lifecycle.complete(ledger, job, run=run.id, exit_code=run.exit_code, exit_signal=run.exit_signal)
        lifecycle.commit_time(ledger, job, run, job.last_wall_seconds or 0)
        if job.holds:  # so its work was saved for a next run
            space.delete_on_commit(job, checkpoints.bundle_of(job))
    elif job.state != State.HELD:
        _hold(ledger, job, run, report)
    return True


def _hold(ledger: Ledger, job: Job, run: Run, report: Ended) -> None:
    """Hold a job whose files did not come back. If its machine sends them after all, it completes."""
    if report.failure:
        if report.failure.outputs_kept:
            undelivered.remember(ledger, job, run)
        lifecycle.hold_failed(ledger, job, run, report.failure)
    else:
        cause = (report.note or "Its machine stopped it").rstrip(".")
        reason = f"{cause}. Its scratch folder's files have not come back. Release it to start it anew."
        lifecycle.hold(ledger, job, reason, HoldCode.InteractiveJobLost, run=run.id)


def _why_evicted(job: Job) -> str:
    evictions = job.events.filter(kind=Event.Kind.EVICTED).order_by("-id")
    cause = evictions.values_list("reason", flat=True).first()
    return f"It was evicted: {cause}" if cause else "Its machine stopped it."
