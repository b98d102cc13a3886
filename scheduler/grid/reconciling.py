"""What a sighting of a launch means for its job, and what the job's state asks of the launch.

This runs under the Ledger, on the job as it is now, and calls nothing remote.
"""

from __future__ import annotations

from enum import Enum, auto

from scheduler.grid.backend import Lasting, Seen, Sighting
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import overlaid
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.transitions import Move
from scheduler.language.values import Ad, quote
from scheduler.models import Event, Job, Launch, State
from scheduler.models.jobs import FINISHED
from scheduler.policy.exits import apply_exit_policy
from scheduler.policy.rules import MAX_REASON

Phase = Launch.Phase


class Step(Enum):
    """The call that a launch needs next."""

    CANCEL = auto()
    HOLD = auto()
    RELEASE = auto()
    COLLECT = auto()
    LAUNCH = auto()


def reconcile(book: Ledger, job: Job, launch: Launch, seen: Sighting | None, can_hold: bool) -> Step | None:
    if seen and seen.remote_id:
        launched(book, job, launch, seen.remote_id)
    if seen and job.away:
        _annotate(book, job, seen.attributes)
    if not launch.closing and _is_unwanted(job, launch, can_hold):
        launch.closing = True
        _stop_clock(book, job, launch, job.entered_state_at)
    if seen is None:
        return None
    step = None if launch.closing else _follow(book, job, launch, seen)
    if not launch.closing:
        return step
    if seen.gone:
        close(book, job, launch)
    return None if seen.gone or seen.state in (Seen.ABSENT, Seen.ENDING) else Step.CANCEL


def _is_unwanted(job: Job, launch: Launch, can_hold: bool) -> bool:
    if job.state == State.HELD:
        return not can_hold or not launch.remote_id
    if job.state == State.IDLE and launch.phase == Phase.HELD:  # released: edits apply to a new launch
        return job.events.filter(kind=Event.Kind.EDITED, at__gt=launch.created_at).exists()
    return job.state in FINISHED or (job.state == State.IDLE and launch.phase == Phase.RUNNING)


def _follow(book: Ledger, job: Job, launch: Launch, seen: Sighting) -> Step | None:
    """Of a hold, `launch.phase` is what both ends last agreed on, so it tells which of them has changed."""
    if seen.state == Seen.ABSENT:
        return Step.LAUNCH
    if (job.state == State.HELD) != (launch.phase == Phase.HELD):
        return Step.HOLD if job.state == State.HELD else Step.RELEASE
    if job.state == State.HELD:
        if seen.state not in (Seen.WAITING, Seen.RUNNING):
            launch.closing = seen.state == Seen.FAILED
            return None
        lifecycle.release(book, job, f"Released at {launch.resource}")
        launch.phase = Phase.WAITING
    if seen.state in (Seen.RUNNING, Seen.EXITED) and job.state == State.IDLE:
        _start(book, job, launch, seen)
    elif seen.state == Seen.WAITING and job.state == State.RUNNING:
        _stop_clock(book, job, launch, book.now)
        lifecycle.evict(book, job, f"It is waiting again at {launch.resource}.")
    elif seen.state in (Seen.HELD, Seen.FAILED):
        _stop_clock(book, job, launch, book.now)
        lifecycle.hold(book, job, seen.reason[:MAX_REASON], seen.code, seen.subcode)
        launch.phase, launch.closing = Phase.HELD, seen.state == Seen.FAILED
    return Step.COLLECT if seen.state == Seen.EXITED else None


def launched(book: Ledger, job: Job, launch: Launch, remote_id: str) -> None:
    if launch.remote_id:
        return
    launch.remote_id, launch.phase = remote_id, Phase.WAITING
    if job.away:
        grid_id = f"{launch.resource} {remote_id}"
        _annotate(book, job, {"GridJobId": quote(grid_id)})
        book.record(job, Event.Kind.LAUNCHED, resource=launch.resource, remote_id=remote_id)


def held_there(book: Ledger, job: Job, launch: Launch, held: bool) -> None:
    _stop_clock(book, job, launch, job.entered_state_at)
    launch.phase = Phase.HELD if held else Phase.WAITING


def exited(book: Ledger, job: Job, launch: Launch, seen: Sighting) -> None:
    """Its outputs are in place."""
    if job.state != State.RUNNING:  # held or removed meanwhile, which the next look deals with
        return
    _stop_clock(book, job, launch, book.now, seen.wall_seconds)
    ending = {"exit_code": seen.exit_code, "exit_signal": seen.exit_signal}
    book.change(job, completions=job.completions + 1, **ending)
    if usage := seen.usage:
        memory = usage.peak_memory_kb or None
        book.change(job, user_cpu=usage.user_cpu, system_cpu=usage.system_cpu, peak_memory_kb=memory)
    apply_exit_policy(book, job, **ending)
    launch.closing = True
    if seen.gone:
        close(book, job, launch)


def refused(book: Ledger, job: Job, error: Lasting) -> None:
    if job.state in (State.IDLE, State.RUNNING):
        lifecycle.hold(book, job, str(error), error.code, error.subcode)


def close(book: Ledger, job: Job, launch: Launch) -> None:
    """Nothing of the launch is left, so its job may leave the queue, or be launched again."""
    launch.ended_at = book.now
    book.change(job, away=False)
    lifecycle.settle(book, job)


def _start(book: Ledger, job: Job, launch: Launch, seen: Sighting) -> None:
    host = seen.host or launch.remote_id
    times = {"started_at": book.now, "first_started_at": job.first_started_at or book.now, "deadline": None}
    book.move(job, Move.START, starts=job.starts + 1, host=host, exit_code=None, exit_signal=None, **times)
    book.record(job, Event.Kind.STARTED, host=host, resource=launch.resource)
    launch.phase = Phase.RUNNING


def _stop_clock(book: Ledger, job: Job, launch: Launch, at: float, seconds: float | None = None) -> None:
    if launch.phase == Phase.RUNNING:
        launch.phase = Phase.WAITING
        ran = max(at - (job.started_at or at), 0) if seconds is None else seconds
        book.change(job, wall_seconds=job.wall_seconds + ran)


def _annotate(book: Ledger, job: Job, attributes: Ad) -> None:
    if any(job.attributes.get(name) != text for name, text in attributes.items()):
        book.change(job, attributes=overlaid(job.attributes, attributes))
