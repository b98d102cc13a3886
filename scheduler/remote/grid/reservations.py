"""Which thread tends which launches, and how many threads one user or resource may have.

Only the process that holds the lock named "grid" has any. A thread writes only the launches that it has.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence

from scheduler.models import Launch

# These limit the threads that poll, and separately the threads that move files
MOST_AT_A_RESOURCE, MOST_OF_A_USER, MOST_IN_ALL = 4, 10, 16
MOST_THREADS = 2 * MOST_IN_ALL

_lock = threading.Lock()
_active: set[Reservation] = set()


class Reservation:
    """Launches of one user at one resource."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._owner_id, self._resource = launches[0].owner_id, launches[0].resource
        self._transferring = False
        self._current = {launch.id for launch in launches}
        self._queued = set[int]()
        self._queued_until = math.inf

    def _has_room(self, transferring: bool) -> bool:
        alike = [other for other in _active if other._transferring == transferring]
        own = [other for other in alike if other._owner_id == self._owner_id]
        there = [other for other in own if other._resource == self._resource]
        return len(alike) < MOST_IN_ALL and len(own) < MOST_OF_A_USER and len(there) < MOST_AT_A_RESOURCE

    def acquire(self) -> bool:
        with _lock:
            if granted := self._has_room(transferring=False):
                _active.add(self)
            return granted

    def begin_transfers(self, launches: Sequence[Launch], seconds: float) -> bool:
        """Give up all but these launches. Those that are not begun within so many seconds go too."""
        with _lock:
            if granted := self._has_room(transferring=True):
                self._transferring = True
                self._current, self._queued = {launches[0].id}, {launch.id for launch in launches[1:]}
                self._queued_until = time.monotonic() + seconds
            return granted

    def take(self, launches: Sequence[Launch]) -> list[Launch]:
        """Move on to those of these launches that it still has, and give up those that it is done with."""
        with _lock:
            kept = [launch for launch in launches if launch.id in self._current or launch.id in self._queued]
            self._current = {launch.id for launch in kept}
            self._queued -= self._current
            return kept

    def has(self, launch: Launch) -> bool:
        return launch.id in self._current

    def release(self) -> None:
        with _lock:
            _active.discard(self)


def reserved() -> set[int]:
    """The ids of launches that a thread has. Any other's row is at rest until it is reserved again."""
    with _lock:
        ids = set[int]()
        for reservation in _active:
            if time.monotonic() > reservation._queued_until:  # they must not wait behind a slow transfer
                reservation._queued = set()
            ids |= reservation._current | reservation._queued
        return ids
