"""The transition table: every move from one state to another that a job may make."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import Final

from caraway.errors import Conflict
from scheduler.models import State


class Move(StrEnum):
    """Each value completes the message "Cannot ... a job that is held"."""

    START = "start"
    COMPLETE = "complete"
    COMPLETE_LATE = "accept a late result of"
    REQUEUE = "vacate"
    HOLD = "hold"
    HOLD_ANEW = "hold anew"
    RELEASE = "release"
    REMOVE = "remove"
    SUSPEND = "suspend"
    CONTINUE = "continue"
    # Only for the mirrored jobs of an attached pool
    VANISH = "lose track of"
    REAPPEAR = "find"


TRANSITIONS: Final[Mapping[tuple[int, Move], State]] = {
    (State.IDLE, Move.START): State.RUNNING,
    (State.IDLE, Move.COMPLETE_LATE): State.COMPLETED,  # its program had exited before it was requeued
    (State.IDLE, Move.HOLD): State.HELD,
    (State.IDLE, Move.REMOVE): State.REMOVED,
    (State.RUNNING, Move.COMPLETE): State.COMPLETED,
    (State.RUNNING, Move.REQUEUE): State.IDLE,
    (State.RUNNING, Move.HOLD): State.HELD,
    (State.RUNNING, Move.REMOVE): State.REMOVED,
    (State.RUNNING, Move.SUSPEND): State.SUSPENDED,
    (State.SUSPENDED, Move.CONTINUE): State.RUNNING,
    (State.SUSPENDED, Move.COMPLETE): State.COMPLETED,  # it exited before the order reached it
    (State.SUSPENDED, Move.REQUEUE): State.IDLE,
    (State.SUSPENDED, Move.HOLD): State.HELD,
    (State.SUSPENDED, Move.REMOVE): State.REMOVED,
    (State.HELD, Move.HOLD_ANEW): State.HELD,
    (State.HELD, Move.RELEASE): State.IDLE,
    (State.HELD, Move.REMOVE): State.REMOVED,
    (State.COMPLETED, Move.REMOVE): State.REMOVED,  # only while leave_in_queue keeps it out of history
    (State.IDLE, Move.VANISH): State.UNKNOWN,
    (State.RUNNING, Move.VANISH): State.UNKNOWN,
    (State.SUSPENDED, Move.VANISH): State.UNKNOWN,
    (State.HELD, Move.VANISH): State.UNKNOWN,
    (State.UNKNOWN, Move.REAPPEAR): State.IDLE,
}


def next_state(state: int, move: Move) -> State:
    """Raises Conflict if the table does not allow the move from this state."""
    try:
        return TRANSITIONS[state, move]
    except KeyError:
        raise Conflict(f"Cannot {move} a job that is {State(state).word}.") from None
