"""Holding and releasing jobs."""

from __future__ import annotations

from typing import Unpack

from caraway.protocol.hold_codes import NOT_BY_THE_SYSTEM, HoldCode
from scheduler.jobs import writes
from scheduler.jobs.columns import JobColumns
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.admission import wait_again
from scheduler.jobs.lifecycle.evidence import Evidence, interruption
from scheduler.jobs.lifecycle.orders import stop_run
from scheduler.jobs.transitions import Move
from scheduler.models import Event, Job, State


def hold(
    ledger: Ledger,
    job: Job,
    reason: str,
    code: int,
    subcode: int = 0,
    *,
    logged: bool = True,
    **evidence: Unpack[Evidence],
) -> None:
    """Hold a job. If it has a run, the run keeps its slot until the agent has stopped it."""
    writes.move(ledger, job, Move.HOLD, **_entering_held(job, reason, code, subcode))
    data = {"code": int(code), "subcode": subcode, **interruption(job), **evidence}
    writes.record(ledger, job, Event.Kind.HELD, reason, logged=logged, **data)
    stop_run(ledger, job)


def take_over_hold(ledger: Ledger, job: Job, reason: str, subcode: int) -> None:
    """Replace a job's hold by its user's own, which no policy releases."""
    columns = leaving_held(job) | _entering_held(job, reason, HoldCode.UserRequest, subcode)
    writes.move(ledger, job, Move.HOLD_ANEW, **columns)
    writes.record(ledger, job, Event.Kind.HELD, reason, code=job.hold_code, subcode=subcode)


def release(
    ledger: Ledger,
    job: Job,
    reason: str,
    *,
    looping: bool = False,
    logged: bool = True,
    **evidence: Unpack[Evidence],
) -> None:
    """Make a held job idle. `looping` marks a job that policy rules keep holding and releasing."""
    writes.move(ledger, job, Move.RELEASE, **releasing(job, reason, looping))
    wait_again(ledger, job)
    writes.record(ledger, job, Event.Kind.RELEASED, reason, logged=logged, **evidence)


def hold_after_restore(ledger: Ledger, job: Job) -> None:
    """Hold a job that may have run since the pool's backup was taken.

    Its user log is left alone, since the original pool may still be writing to it.
    """
    reason = (
        "The pool was restored from a copy, and this job may have run since that was taken. "
        "Release it to run it, or remove it."
    )
    if job.state == State.HELD:
        _replace_hold(ledger, job, reason, HoldCode.PoolRestored, 0)
    else:
        hold(ledger, job, reason, HoldCode.PoolRestored, logged=False)


def undo_hold_after_restore(ledger: Ledger, job: Job) -> None:
    """Release a job that is known not to have run since the backup, or give it back its earlier hold."""
    if job.last_state == State.HELD:
        _replace_hold(ledger, job, job.last_hold_reason, job.last_hold_code or 0, job.last_hold_subcode or 0)
    else:
        release(ledger, job, "It did not run after the pool's copy was taken.", logged=False)


def _replace_hold(ledger: Ledger, job: Job, reason: str, code: int, subcode: int) -> None:
    """Change why a job is held without counting a hold, since release rules often limit NumHolds."""
    columns = leaving_held(job)
    columns.update({"hold_reason": reason, "hold_code": int(code), "hold_subcode": subcode})
    writes.move(ledger, job, Move.HOLD_ANEW, **columns)
    writes.record(ledger, job, Event.Kind.HELD, reason, logged=False, code=int(code), subcode=subcode)


def _entering_held(job: Job, reason: str, code: int, subcode: int) -> JobColumns:
    holds_by_code = dict(job.holds_by_code or {})
    key = str(int(code))
    holds_by_code[key] = holds_by_code.get(key, 0) + 1
    return {
        "hold_reason": reason,
        "hold_code": int(code),
        "hold_subcode": subcode,
        "holds": job.holds + 1,
        "holds_by_code": holds_by_code,
        "system_holds": job.system_holds + (code not in NOT_BY_THE_SYSTEM),
        "release_reason": "",
        "last_release_reason": job.release_reason or job.last_release_reason,
        "deadline": None,
    }


def leaving_held(job: Job) -> JobColumns:
    """The columns that turn a job's hold, if it has one, into its last hold."""
    if job.state != State.HELD:
        return {}
    return {
        "last_hold_reason": job.hold_reason,
        "last_hold_code": job.hold_code,
        "last_hold_subcode": job.hold_subcode,
        "hold_reason": "",
        "hold_code": None,
        "hold_subcode": None,
    }


def releasing(job: Job, reason: str, looping: bool = False) -> JobColumns:
    """The columns that a release sets."""
    return {"release_reason": reason, "looping": looping, **leaving_held(job)}
