"""The ways in which a call to another system fails. The kind decides whether a job is held or tried again."""

from __future__ import annotations

import random

from caraway.errors import CarawayError
from caraway.protocol.hold_codes import HoldCode
from scheduler.policy.rules import MAX_REASON

LONGEST_BACKOFF = 300  # seconds


class RemoteError(CarawayError):
    """A call failed. With `in_doubt`, it may have taken effect all the same."""

    def __init__(self, message: str, *, in_doubt: bool = False) -> None:
        super().__init__(message[:MAX_REASON].replace("\0", ""))
        self.in_doubt = in_doubt


class TransientError(RemoteError):
    """The call is worth trying again later."""


class OutOfCapacity(TransientError):
    """A quota or the capacity is used up for what this launch asks. Other launches may succeed."""


class Unauthorized(TransientError):
    """The keys or the token were refused, which says nothing about any job."""


class PermanentError(RemoteError):
    """The job is at fault.

    Raised by a back end's `launch` or `collect`, it holds the job. Any other call is tried again.
    """

    def __init__(self, message: str, code: int = HoldCode.Unspecified, subcode: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.subcode = subcode


class AwaitingFiles(Exception):
    """The job's access point has been asked to move files. Its answer wakes the grid manager."""


def backoff_seconds(failures: int, longest: float = LONGEST_BACKOFF) -> float:
    """Doubles with each failure, with jitter so that callers throttled together do not return together."""
    return min(2.0 ** min(failures, 20), longest) * random.uniform(0.5, 1)
