"""Takes a mirrored job to where HTCondor says it is, by the moves of the one transition table."""

from __future__ import annotations

import re
from collections import deque
from functools import cache
from typing import Any

from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.transitions import TRANSITIONS, Move
from scheduler.models import Job, State
from scheduler.models.jobs import FINISHED
from scheduler.remote.htcondor.foreign_ads import Foreign

_BY_USER = re.compile(r"\(by user ([^\s()]{1,150})\)")
_MOVES = (*lifecycle.MIRRORED_MOVES, Move.COMPLETE, Move.HOLD, Move.RELEASE, Move.REMOVE, Move.VANISH)


def measures(ad: Foreign) -> lifecycle.MirroredColumns:
    """The columns that are simply copied."""
    exit_code, exit_signal = ad.ending
    return {
        "matches": ad.count("NumJobMatches"),
        "starts": ad.count("NumJobStarts"),
        "completions": ad.count("NumJobCompletions"),
        "holds": ad.count("NumHolds"),
        "suspensions": ad.count("TotalSuspensions"),
        "priority": ad.whole("JobPrio"),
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


def standing(ad: Foreign) -> dict[str, Any]:
    """The other columns of a job that is seen for the first time. Later, only moves change them."""
    held, last_hold = ad.state == State.HELD, ad.text("LastHoldReason")
    return {
        "state": ad.state.value,
        "failed": ad.state == State.COMPLETED and _failed(ad),
        "hold_reason": ad.text("HoldReason") if held else "",
        "hold_code": ad.whole("HoldReasonCode") if held else None,
        "hold_subcode": ad.whole("HoldReasonSubCode") if held else None,
        "last_hold_reason": last_hold,
        "last_hold_code": ad.whole("LastHoldReasonCode") if last_hold else None,
        "last_hold_subcode": ad.whole("LastHoldReasonSubCode") if last_hold else None,
        "release_reason": ad.text("ReleaseReason"),
        "remove_reason": ad.text("RemoveReason"),
    }


def _failed(ad: Foreign) -> bool:
    return ad.ending[1] is not None or (ad.ending[0] or 0) != ad.whole("JobSuccessExitCode")


@cache
def _route(start: int, goal: int) -> tuple[Move, ...]:
    """The fewest moves. Several may have been made between two looks."""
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


def follow(ledger: Ledger, job: Job, ad: Foreign) -> None:
    if job.state == State.UNKNOWN and ad.state != State.UNKNOWN:
        lifecycle.find_again(ledger, job)
    last, present = ad.text("LastHoldReason"), ad.text("HoldReason")
    held_since = ad.count("NumHolds") > job.holds and job.state not in FINISHED
    if held_since and last and last not in (job.hold_reason, job.last_hold_reason):
        _hold_anew(ledger, job, ad, "LastHold")  # a hold that came and went between two looks
    if ad.state == job.state == State.HELD and present != job.hold_reason:
        _hold_anew(ledger, job, ad, "Hold")
    for move in _route(job.state, ad.state):
        _make(ledger, job, move, ad)


def _hold_anew(ledger: Ledger, job: Job, ad: Foreign, prefix: str) -> None:
    if job.state == State.HELD:
        _make(ledger, job, Move.RELEASE, ad)
    _make(ledger, job, Move.HOLD, ad, prefix)


def _make(ledger: Ledger, job: Job, move: Move, ad: Foreign, prefix: str = "Hold") -> None:
    names = {Move.HOLD: f"{prefix}Reason", Move.RELEASE: "ReleaseReason", Move.REMOVE: "RemoveReason"}
    reason, pool = ad.text(names[move]) if move in names else "", ledger.actor
    if by := _BY_USER.search(reason):
        ledger.actor = by[1]
    if move == Move.HOLD:
        lifecycle.hold(
            ledger, job, reason, ad.whole(f"{prefix}ReasonCode"), ad.whole(f"{prefix}ReasonSubCode")
        )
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
            ledger.actor = ad.text("RemoteHost") or ad.text("LastRemoteHost") or pool
        lifecycle.move_mirrored(ledger, job, move)
    ledger.actor = pool
