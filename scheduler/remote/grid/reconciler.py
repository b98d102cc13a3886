"""What a launch's status means for its job, and what the job's state asks of the launch.

Each function runs in a ledger's transaction, on the job as it is now, and calls no back end. It changes the
launch in memory, and the caller saves it.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto

from caraway.language.submit.commands.grid import UNAVAILABLE
from caraway.language.values import quote
from caraway.protocol.hold_codes import HoldCode
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job, Launch, State
from scheduler.models.jobs import FINISHED
from scheduler.policy.exits import apply_exit_policy
from scheduler.policy.rules import MAX_REASON
from scheduler.remote.backends.base import Backend, RemoteState, RemoteStatus
from scheduler.remote.errors import PermanentError

Phase = Launch.Phase


class Step(Enum):
    """The call that a launch needs next."""

    CANCEL = auto()
    HOLD = auto()
    RELEASE = auto()
    COLLECT = auto()
    LAUNCH = auto()


def reconcile(
    ledger: Ledger, job: Job, launch: Launch, status: RemoteStatus | None, backend: Backend
) -> Step | None:
    """Apply a poll's result to the job and its launch, and return the call to make next, if any.

    With no status, the back end could say nothing of the launch.
    """
    status = _allowing_for_lag(ledger, launch, status, backend.consistent_after)
    if status and status.remote_id:
        record_launch(ledger, job, launch, status.remote_id)
    if status and job.away:
        lifecycle.set_grid_attributes(ledger, job, status.attributes)
    if status and status.state == RemoteState.EXITED and not launch.closing and job.state not in FINISHED:
        _note_exit(ledger, job, launch, status)
    if not launch.closing and _is_unwanted(job, launch, status, backend.can_hold):
        launch.closing = True
        _stop_clock(ledger, job, launch, job.entered_state_at)
    if status is None:
        return None
    step = None if launch.closing else _follow(ledger, job, launch, status, backend.can_hold)
    if not launch.closing:
        return step
    if status.gone:
        close(ledger, job, launch)
        return None
    return None if status.state in (RemoteState.ABSENT, RemoteState.ENDING) else Step.CANCEL


def _allowing_for_lag(
    ledger: Ledger, launch: Launch, status: RemoteStatus | None, consistent_after: float
) -> RemoteStatus | None:
    """Ignore that a launch is missing while the back end's answers may lag, and then treat it as held.

    It is still polled, and its job goes on if it is found.
    """
    if status is None or status.state != RemoteState.MISSING:
        launch.missing_since = None
        return status
    launch.missing_since = launch.missing_since or ledger.now
    if ledger.now - launch.missing_since < consistent_after:
        return None
    return replace(
        status, state=RemoteState.HELD, gone=True, reason=f"{status.reason} How it ended is unknown."
    )


def _note_exit(ledger: Ledger, job: Job, launch: Launch, status: RemoteStatus) -> None:
    """Mark the launch as exited, so that a hold or vacate that came too late does not lose its result."""
    if launch.phase == Phase.EXITED:
        return
    if job.state == State.IDLE and not _has_started(job, launch):
        _start(ledger, job, launch, status)
    _stop_clock(ledger, job, launch, ledger.now, status.wall_seconds)
    launch.phase = Phase.EXITED


def _is_unwanted(job: Job, launch: Launch, status: RemoteStatus | None, can_hold: bool) -> bool:
    """Whether the job has no more use for this launch, which is then to be cancelled."""
    if job.state in FINISHED:
        return True
    if launch.phase == Phase.EXITED:
        return False
    if job.state == State.HELD:
        held_by_other_end = launch.phase == Phase.HELD and job.hold_code != HoldCode.UserRequest
        return not (launch.remote_id and (can_hold or held_by_other_end))
    if job.state == State.IDLE and launch.phase == Phase.HELD:  # it has been released
        can_go_on = can_hold and not (status and status.gone)
        edits = job.events.filter(kind=Event.Kind.EDITED, at__gt=launch.created_at)
        return not can_go_on or edits.exists()  # an edit takes effect only in a new launch
    return job.state == State.IDLE and launch.phase == Phase.RUNNING  # it has been vacated


def _follow(ledger: Ledger, job: Job, launch: Launch, status: RemoteStatus, can_hold: bool) -> Step | None:
    """Bring the job and a launch that it still wants into step.

    `launch.phase` is what both ends last agreed on, so it tells which end has held or released the job since.
    """
    if status.state == RemoteState.ABSENT:
        return Step.LAUNCH
    if launch.phase == Phase.EXITED:
        if job.state == State.HELD:
            return None
        if status.state == RemoteState.EXITED:
            return Step.COLLECT
    elif (job.state == State.HELD) != (launch.phase == Phase.HELD):
        return Step.HOLD if job.state == State.HELD else Step.RELEASE
    if job.state == State.HELD:
        if status.state not in (RemoteState.WAITING, RemoteState.RUNNING):
            launch.closing = status.state == RemoteState.FAILED
            return None
        lifecycle.release(ledger, job, f"Released at {launch.resource}")
        launch.phase = Phase.WAITING
    if status.state == RemoteState.RUNNING and job.state == State.IDLE:
        _start(ledger, job, launch, status, counts_as_start=can_hold or not _has_started(job, launch))
    elif status.state == RemoteState.WAITING and job.state == State.RUNNING:
        _stop_clock(ledger, job, launch, ledger.now)
        lifecycle.evict(ledger, job, f"It is waiting again at {launch.resource}.")
    elif status.state in (RemoteState.HELD, RemoteState.FAILED):
        _stop_clock(ledger, job, launch, ledger.now)
        lifecycle.hold(ledger, job, status.reason[:MAX_REASON], status.code, status.subcode)
        launch.phase = Phase.HELD
        launch.closing = status.state == RemoteState.FAILED
    return None


def record_launch(ledger: Ledger, job: Job, launch: Launch, remote_id: str) -> None:
    if launch.remote_id:
        return
    launch.remote_id = remote_id
    launch.phase = Phase.WAITING
    if job.away:
        lifecycle.record_launched(ledger, job, launch.resource, remote_id)


def record_hold(ledger: Ledger, job: Job, launch: Launch, held: bool) -> None:
    """The back end has held or released the launch, as it was asked to."""
    _stop_clock(ledger, job, launch, job.entered_state_at)
    launch.phase = Phase.HELD if held else Phase.WAITING


def record_exit(ledger: Ledger, job: Job, launch: Launch, status: RemoteStatus) -> None:
    """End the job's run and apply its exit policy. The launch has exited, and its outputs are in place."""
    if job.state == State.IDLE:  # released or vacated since it exited
        _start(ledger, job, launch, status, counts_as_start=not _has_started(job, launch))
        launch.phase = Phase.EXITED
    if job.state != State.RUNNING:  # held or removed meanwhile, which the next poll deals with
        return
    lifecycle.record_exit(ledger, job, status.exit_code, status.exit_signal)
    if status.usage:
        lifecycle.record_grid_usage(ledger, job, status.usage)
    apply_exit_policy(ledger, job, exit_code=status.exit_code, exit_signal=status.exit_signal)
    launch.closing = True
    if status.gone:
        close(ledger, job, launch)


def hold_for(ledger: Ledger, job: Job, error: PermanentError) -> None:
    if job.state in (State.IDLE, State.RUNNING):
        lifecycle.hold(ledger, job, str(error), error.code, error.subcode)


def show_outage(ledger: Ledger, job: Job, launch: Launch) -> None:
    """Say in the job's ad since when, and why, its resource cannot be reached; or that it can again."""
    since_name, reason_name = UNAVAILABLE
    if launch.unreachable_since and job.away:
        outage = {since_name: str(int(launch.unreachable_since)), reason_name: quote(launch.trouble)}
        lifecycle.set_grid_attributes(ledger, job, outage)
    elif since_name in job.attributes:
        lifecycle.clear_grid_attributes(ledger, job, UNAVAILABLE)


def close(ledger: Ledger, job: Job, launch: Launch) -> None:
    """End a launch of which nothing is left, so that its job may leave the queue or be launched again."""
    launch.ended_at = ledger.now
    lifecycle.close_launch(ledger, job)


def _has_started(job: Job, launch: Launch) -> bool:
    return (job.started_at or 0) >= launch.created_at


def _start(
    ledger: Ledger, job: Job, launch: Launch, status: RemoteStatus, counts_as_start: bool = True
) -> None:
    host = status.host or launch.remote_id
    lifecycle.start_on_grid(ledger, job, launch.resource, host, counts_as_start=counts_as_start)
    launch.phase = Phase.RUNNING


def _stop_clock(ledger: Ledger, job: Job, launch: Launch, at: float, seconds: float | None = None) -> None:
    """If the launch was running, add `seconds` to the job's wall time, or else its time until `at`."""
    if launch.phase == Phase.RUNNING:
        launch.phase = Phase.WAITING
        ran = max(at - (job.started_at or at), 0) if seconds is None else seconds
        lifecycle.add_wall_time(ledger, job, ran)
