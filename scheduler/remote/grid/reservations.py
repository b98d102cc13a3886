"""Which thread works on which launches, and how many threads one user or resource may have.

Only the process that holds the lock named "grid" makes reservations. A thread writes only the launches that
it has reserved, so no two threads write the same row.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence

from scheduler.models import Launch

# These limit the threads that poll, and separately the threads that move files
MOST_AT_A_RESOURCE = 4  # of one user
MOST_OF_A_USER = 10
MOST_IN_ALL = 16
MOST_THREADS = 2 * MOST_IN_ALL

_lock = threading.Lock()
_active: set[Reservation] = set()


class Reservation:
    """One thread's hold on some launches, which are all one user's at one resource."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._owner_id = launches[0].owner_id
        self._resource = launches[0].resource
        self._transferring = False
        self._current = {launch.id for launch in launches}
        self._queued = set[int]()  # those that wait for the current one's transfer
        self._queued_until = math.inf

    def _has_room(self, transferring: bool) -> bool:
        alike = [other for other in _active if other._transferring == transferring]
        own = [other for other in alike if other._owner_id == self._owner_id]
        there = [other for other in own if other._resource == self._resource]
        return len(alike) < MOST_IN_ALL and len(own) < MOST_OF_A_USER and len(there) < MOST_AT_A_RESOURCE

    def acquire(self) -> bool:
        """Reserve the launches for polling. False if too many threads are polling already."""
        with _lock:
            if granted := self._has_room(transferring=False):
                _active.add(self)
            return granted

    def begin_transfers(self, launches: Sequence[Launch], seconds: float) -> bool:
        """Keep only these launches, to move their files in turn. False if too many threads move files.

        Those whose turn has not come within so many seconds are given up, for another thread to take.
        """
        with _lock:
            if granted := self._has_room(transferring=True):
                self._transferring = True
                self._current = {launches[0].id}
                self._queued = {launch.id for launch in launches[1:]}
                self._queued_until = time.monotonic() + seconds
            return granted

    def advance_to(self, launches: Sequence[Launch]) -> list[Launch]:
        """Give up the current launches, and return those of these that are still reserved."""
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


def reserved_ids() -> set[int]:
    """The launches that some thread has reserved. No thread writes the row of any other."""
    with _lock:
        ids = set[int]()
        for reservation in _active:
            if time.monotonic() > reservation._queued_until:  # they must not wait behind a slow transfer
                reservation._queued = set()
            ids |= reservation._current | reservation._queued
        return ids
