"""What a status of a launch means for its job, and what the job's state asks of the launch.

This runs under the Ledger, on the job as it is now, and calls nothing remote.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto

from caraway.language.submit.grid import UNAVAILABLE
from caraway.language.values import quote
from caraway.protocol.hold_codes import HoldCode
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job, Launch, State
from scheduler.models.jobs import FINISHED
from scheduler.policy.exits import apply_exit_policy
from scheduler.policy.rules import MAX_REASON
from scheduler.remote.backends.base import Backend, PermanentError, RemoteStatus, Seen

Phase = Launch.Phase


class Step(Enum):
    """The call that a launch needs next."""

    CANCEL = auto()
    HOLD = auto()
    RELEASE = auto()
    COLLECT = auto()
    LAUNCH = auto()


def reconcile(
    ledger: Ledger, job: Job, launch: Launch, seen: RemoteStatus | None, backend: Backend
) -> Step | None:
    seen = _believed(ledger, launch, seen, backend.consistent_after)
    if seen and seen.remote_id:
        launched(ledger, job, launch, seen.remote_id)
    if seen and job.away:
        lifecycle.set_grid_attributes(ledger, job, seen.attributes)
    if seen and seen.state == Seen.EXITED and not launch.closing and job.state not in FINISHED:
        _note_exit(ledger, job, launch, seen)
    if not launch.closing and _is_unwanted(job, launch, seen, backend.can_hold):
        launch.closing = True
        _stop_clock(ledger, job, launch, job.entered_state_at)
    if seen is None:
        return None
    step = None if launch.closing else _follow(ledger, job, launch, seen, backend.can_hold)
    if not launch.closing:
        return step
    if seen.gone:
        close(ledger, job, launch)
    return None if seen.gone or seen.state in (Seen.ABSENT, Seen.ENDING) else Step.CANCEL


def _believed(
    ledger: Ledger, launch: Launch, seen: RemoteStatus | None, consistent_after: float
) -> RemoteStatus | None:
    """A launch that stays missing holds its job. It is still looked for, and goes on if it is found."""
    if seen is None or seen.state != Seen.MISSING:
        launch.missing_since = None
        return seen
    launch.missing_since = launch.missing_since or ledger.now
    if ledger.now - launch.missing_since < consistent_after:
        return None
    return replace(seen, state=Seen.HELD, gone=True, reason=f"{seen.reason} How it ended is unknown.")


def _note_exit(ledger: Ledger, job: Job, launch: Launch, seen: RemoteStatus) -> None:
    """From here on the job keeps its result, whatever hold or vacate had yet to reach it."""
    if launch.phase == Phase.EXITED:
        return
    if job.state == State.IDLE and not _has_started(job, launch):
        _start(ledger, job, launch, seen)
    _stop_clock(ledger, job, launch, ledger.now, seen.wall_seconds)
    launch.phase = Phase.EXITED


def _is_unwanted(job: Job, launch: Launch, seen: RemoteStatus | None, can_hold: bool) -> bool:
    if job.state in FINISHED:
        return True
    if launch.phase == Phase.EXITED:
        return False
    if job.state == State.HELD:
        held_from_there = launch.phase == Phase.HELD and job.hold_code != HoldCode.UserRequest
        return not (launch.remote_id and (can_hold or held_from_there))
    if job.state == State.IDLE and launch.phase == Phase.HELD:  # released: edits apply to a new launch
        can_go_on = can_hold and not (seen and seen.gone)
        return not can_go_on or job.events.filter(kind=Event.Kind.EDITED, at__gt=launch.created_at).exists()
    return job.state == State.IDLE and launch.phase == Phase.RUNNING


def _follow(ledger: Ledger, job: Job, launch: Launch, seen: RemoteStatus, can_hold: bool) -> Step | None:
    """Of a hold, `launch.phase` is what both ends last agreed on, so it tells which of them has changed."""
    if seen.state == Seen.ABSENT:
        return Step.LAUNCH
    if launch.phase == Phase.EXITED:
        if job.state == State.HELD:
            return None
        if seen.state == Seen.EXITED:
            return Step.COLLECT
    elif (job.state == State.HELD) != (launch.phase == Phase.HELD):
        return Step.HOLD if job.state == State.HELD else Step.RELEASE
    if job.state == State.HELD:
        if seen.state not in (Seen.WAITING, Seen.RUNNING):
            launch.closing = seen.state == Seen.FAILED
            return None
        lifecycle.release(ledger, job, f"Released at {launch.resource}")
        launch.phase = Phase.WAITING
    if seen.state == Seen.RUNNING and job.state == State.IDLE:
        _start(ledger, job, launch, seen, anew=can_hold or not _has_started(job, launch))
    elif seen.state == Seen.WAITING and job.state == State.RUNNING:
        _stop_clock(ledger, job, launch, ledger.now)
        lifecycle.evict(ledger, job, f"It is waiting again at {launch.resource}.")
    elif seen.state in (Seen.HELD, Seen.FAILED):
        _stop_clock(ledger, job, launch, ledger.now)
        lifecycle.hold(ledger, job, seen.reason[:MAX_REASON], seen.code, seen.subcode)
        launch.phase, launch.closing = Phase.HELD, seen.state == Seen.FAILED
    return None


def launched(ledger: Ledger, job: Job, launch: Launch, remote_id: str) -> None:
    if launch.remote_id:
        return
    launch.remote_id, launch.phase = remote_id, Phase.WAITING
    if job.away:
        lifecycle.record_launched(ledger, job, launch.resource, remote_id)


def held_there(ledger: Ledger, job: Job, launch: Launch, held: bool) -> None:
    _stop_clock(ledger, job, launch, job.entered_state_at)
    launch.phase = Phase.HELD if held else Phase.WAITING


def exited(ledger: Ledger, job: Job, launch: Launch, seen: RemoteStatus) -> None:
    """Its outputs are in place."""
    if job.state == State.IDLE:  # released or vacated since it exited
        _start(ledger, job, launch, seen, anew=not _has_started(job, launch))
        launch.phase = Phase.EXITED
    if job.state != State.RUNNING:  # held or removed meanwhile, which the next look deals with
        return
    lifecycle.record_exit(ledger, job, seen.exit_code, seen.exit_signal)
    if seen.usage:
        lifecycle.record_grid_usage(ledger, job, seen.usage)
    apply_exit_policy(ledger, job, exit_code=seen.exit_code, exit_signal=seen.exit_signal)
    launch.closing = True
    if seen.gone:
        close(ledger, job, launch)


def refused(ledger: Ledger, job: Job, error: PermanentError) -> None:
    if job.state in (State.IDLE, State.RUNNING):
        lifecycle.hold(ledger, job, str(error), error.code, error.subcode)


def show_outage(ledger: Ledger, job: Job, launch: Launch) -> None:
    """Keep the job's ad saying since when, and why, the other end cannot be seen."""
    since_name, reason_name = UNAVAILABLE
    if launch.unreachable_since and job.away:
        lifecycle.set_grid_attributes(
            ledger, job, {since_name: str(int(launch.unreachable_since)), reason_name: quote(launch.trouble)}
        )
    elif since_name in job.attributes:
        lifecycle.clear_grid_attributes(ledger, job, UNAVAILABLE)


def close(ledger: Ledger, job: Job, launch: Launch) -> None:
    """Nothing of the launch is left, so its job may leave the queue, or be launched again."""
    launch.ended_at = ledger.now
    lifecycle.close_launch(ledger, job)


def _has_started(job: Job, launch: Launch) -> bool:
    return (job.started_at or 0) >= launch.created_at


def _start(ledger: Ledger, job: Job, launch: Launch, seen: RemoteStatus, anew: bool = True) -> None:
    host = seen.host or launch.remote_id
    lifecycle.start_on_grid(ledger, job, launch.resource, host, counts_as_start=anew)
    launch.phase = Phase.RUNNING


def _stop_clock(ledger: Ledger, job: Job, launch: Launch, at: float, seconds: float | None = None) -> None:
    if launch.phase == Phase.RUNNING:
        launch.phase = Phase.WAITING
        ran = max(at - (job.started_at or at), 0) if seconds is None else seconds
        lifecycle.add_wall_time(ledger, job, ran)
