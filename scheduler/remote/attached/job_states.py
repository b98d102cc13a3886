"""Takes a mirrored job to the state that HTCondor reports, by the moves of this pool's transition table."""

from __future__ import annotations

from collections import deque
from functools import cache
from typing import Any

from scheduler.jobs import lifecycle, reasons
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.transitions import TRANSITIONS, Move
from scheduler.models import Job, State
from scheduler.models.jobs import FINISHED
from scheduler.remote.htcondor.foreign_ads import ForeignAd

_MOVES = (*lifecycle.MIRRORED_MOVES, Move.COMPLETE, Move.HOLD, Move.RELEASE, Move.REMOVE, Move.VANISH)


def copied_columns(ad: ForeignAd) -> lifecycle.MirroredColumns:
    """The columns that are copied from the ad at every change."""
    exit_code, exit_signal = ad.ending
    return {
        "matches": ad.count("NumJobMatches"),
        "starts": ad.count("NumJobStarts"),
        "completions": ad.count("NumJobCompletions"),
        "holds": ad.count("NumHolds"),
        "suspensions": ad.count("TotalSuspensions"),
        "priority": ad.integer("JobPrio"),
        "host": ad.text("RemoteHost") or ad.text("LastRemoteHost"),
        "entered_state_at": ad.number("EnteredCurrentStatus"),
        "first_started_at": ad.number("JobStartDate") or None,
        "started_at": ad.number("JobCurrentStartDate") or None,
        "completed_at": ad.number("CompletionDate") or None,
        "exit_code": exit_code,
        "exit_signal": exit_signal,
        "wall_seconds": ad.number("RemoteWallClockTime"),
        "user_cpu": ad.number("RemoteUserCpu"),
        "system_cpu": ad.number("RemoteSysCpu"),
        "peak_memory_kb": int(ad.number("ResidentSetSize")) or None,
        "cpus": ad.count("CpusProvisioned") or None,
    }


def initial_columns(ad: ForeignAd) -> dict[str, Any]:
    """The other columns of a job that is seen for the first time. After that, only moves change them."""
    held = ad.state == State.HELD
    last_hold = ad.text("LastHoldReason")
    return {
        "state": ad.state.value,
        "failed": ad.state == State.COMPLETED and _failed(ad),
        "hold_reason": ad.text("HoldReason") if held else "",
        "hold_code": ad.integer("HoldReasonCode") if held else None,
        "hold_subcode": ad.integer("HoldReasonSubCode") if held else None,
        "last_hold_reason": last_hold,
        "last_hold_code": ad.integer("LastHoldReasonCode") if last_hold else None,
        "last_hold_subcode": ad.integer("LastHoldReasonSubCode") if last_hold else None,
        "release_reason": ad.text("ReleaseReason"),
        "remove_reason": ad.text("RemoveReason"),
    }


def _failed(ad: ForeignAd) -> bool:
    exit_code, exit_signal = ad.ending
    return exit_signal is not None or (exit_code or 0) != ad.integer("JobSuccessExitCode")


@cache
def _route(start: int, goal: int) -> tuple[Move, ...]:
    """The fewest moves from one state to another. A job may have made several between two polls."""
    routes = deque[tuple[int, tuple[Move, ...]]]([(start, ())])
    while routes:
        state, moves = routes.popleft()
        if state == goal:
            return moves
        if len(moves) < len(State):
            routes += [
                (TRANSITIONS[state, move], (*moves, move)) for move in _MOVES if (state, move) in TRANSITIONS
            ]
    return ()


def follow(ledger: Ledger, job: Job, ad: ForeignAd) -> None:
    """Move the job to the ad's state, with an event for each step, and for a hold that no poll saw."""
    if job.state == State.UNKNOWN and ad.state != State.UNKNOWN:
        lifecycle.find_again(ledger, job)
    last_reason = ad.text("LastHoldReason")
    was_held_again = ad.count("NumHolds") > job.holds and job.state not in FINISHED
    if was_held_again and last_reason and last_reason not in (job.hold_reason, job.last_hold_reason):
        _hold_again(ledger, job, ad, "LastHold")  # a hold that came and went between two polls
    if ad.state == job.state == State.HELD and ad.text("HoldReason") != job.hold_reason:
        _hold_again(ledger, job, ad, "Hold")
    for move in _route(job.state, ad.state):
        _apply(ledger, job, move, ad)


def _hold_again(ledger: Ledger, job: Job, ad: ForeignAd, prefix: str) -> None:
    if job.state == State.HELD:
        _apply(ledger, job, Move.RELEASE, ad)
    _apply(ledger, job, Move.HOLD, ad, prefix)


def _apply(ledger: Ledger, job: Job, move: Move, ad: ForeignAd, prefix: str = "Hold") -> None:
    """Make one move. For a hold, `prefix` chooses between HoldReason and LastHoldReason, and their codes."""
    reason_names = {Move.HOLD: f"{prefix}Reason", Move.RELEASE: "ReleaseReason", Move.REMOVE: "RemoveReason"}
    reason = ad.text(reason_names[move]) if move in reason_names else ""
    pool_name = ledger.actor
    ledger.actor = reasons.user_of(reason, mirrored=True) or pool_name
    if move == Move.HOLD:
        code = ad.integer(f"{prefix}ReasonCode")
        subcode = ad.integer(f"{prefix}ReasonSubCode")
        lifecycle.hold(ledger, job, reason, code, subcode)
    elif move == Move.RELEASE:
        lifecycle.release(ledger, job, reason)
    elif move == Move.REMOVE:
        lifecycle.remove(ledger, job, reason)
    elif move == Move.VANISH:
        lifecycle.lose_track(ledger, job)
    elif move == Move.COMPLETE:
        exit_code, exit_signal = ad.ending
        lifecycle.complete_mirrored(ledger, job, exit_code, exit_signal, _failed(ad))
    else:
        if move == Move.START:
            ledger.actor = ad.text("RemoteHost") or ad.text("LastRemoteHost") or pool_name
        lifecycle.move_mirrored(ledger, job, move)
    ledger.actor = pool_name
