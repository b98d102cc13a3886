"""What a place that runs grid jobs must be able to do. `resources.BACKENDS` lists those that there are."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from caraway.errors import CarawayError
from caraway.language.values import Ad
from caraway.protocol import Usage
from caraway.protocol.hold_codes import HoldCode
from scheduler.models import Launch
from scheduler.policy.rules import MAX_REASON

LONGEST_PAUSE = 300


class RemoteError(CarawayError):
    """`in_doubt`: the call may have taken effect all the same."""

    def __init__(self, message: str, *, in_doubt: bool = False) -> None:
        super().__init__(message[:MAX_REASON].replace("\0", ""))
        self.in_doubt = in_doubt


class TransientError(RemoteError):
    """Worth trying again later."""


class NoRoom(TransientError):
    """A quota is used up, or there is no capacity, for what this launch asks. Others may fare better."""


class Unauthorized(TransientError):
    """The keys or the token were not taken, which says nothing of any job."""


class PermanentError(RemoteError):
    """The job is at fault. From `launch` or `collect` this holds it, and any other call is tried again."""

    def __init__(self, message: str, code: int = HoldCode.Unspecified, subcode: int = 0) -> None:
        super().__init__(message)
        self.code, self.subcode = code, subcode


class NotYet(Exception):
    """The launch waits for its access point, whose answer wakes the manager."""


def pause_after(failures: int, longest: float = LONGEST_PAUSE) -> float:
    """Seconds: doubling, with jitter so that those who were throttled together do not return together."""
    return min(2.0 ** min(failures, 20), longest) * random.uniform(0.5, 1)


class Seen(StrEnum):
    ABSENT = "absent"  # no trace of a launch that has no remote id, so it may be made
    MISSING = "missing"  # no trace of a launch that has one
    WAITING = "waiting"
    RUNNING = "running"
    HELD = "held"  # someone else has stopped it, and may let it go on
    ENDING = "ending"  # neither running nor over
    EXITED = "exited"
    FAILED = "failed"  # ended by something other than the job itself


@dataclass(frozen=True)
class RemoteStatus:
    state: Seen
    remote_id: str = ""
    gone: bool = False
    """Nothing of it is left, or can yet appear."""
    attributes: Ad = field(default_factory=dict)
    """For the job's ad."""
    host: str = ""
    reason: str = ""
    code: int = HoldCode.Unspecified
    subcode: int = 0
    exit_code: int | None = None
    exit_signal: int | None = None
    usage: Usage | None = None
    wall_seconds: float | None = None


class Backend(ABC):
    """One user's way to one resource. Each call is safe to repeat, has a time-out, and raises RemoteError."""

    can_hold: ClassVar[bool] = False
    """Otherwise a held job's launch is cancelled, and its release makes another."""
    consistent_after: ClassVar[float] = 0
    """Seconds for which its answers may leave out a launch that is there."""

    @abstractmethod
    def __init__(self, launch: Launch) -> None:
        """Finds the launch's keys, and makes no call."""

    @abstractmethod
    def launch(self, launch: Launch) -> str:
        """Make it, marked with its token, and return its remote id."""

    @abstractmethod
    def look(self, launches: Sequence[Launch]) -> dict[str, RemoteStatus]:
        """By token. One of which nothing can be said yet is left out."""

    @abstractmethod
    def cancel(self, launches: Sequence[Launch]) -> None:
        """A later look says when they are gone."""

    def set_held(self, launches: Sequence[Launch], held: bool) -> None:
        raise NotImplementedError

    def collect(self, launch: Launch) -> None:  # noqa: B027
        """Bring back the outputs of one that has exited, if it can have any."""

    def strays(self) -> dict[str, str]:
        """The token of everything there that bears this pool's mark and costs money, by remote id."""
        return {}
