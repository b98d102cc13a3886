"""Watching the scratch disk. A run may use room that no other needs, and is stopped when there is none."""

import math
import threading
import time
from collections.abc import Callable

from caraway.agent.disk.room import Room, rooms_of
from caraway.agent.disk.tally import Tally
from caraway.agent.disk.use import DiskUse
from caraway.clock import steady_time

FASTEST_KB_A_SECOND = 4 << 20  # that a job is expected to write. The nearer the limit, the shorter the pause
# Of the room that runs were given and have yet to take. Few ever take it, and this much lasts them until a
# run that is over has been stopped and its folder deleted
MOST_KEPT_KB = 8 << 20
SHORTEST_PAUSE = 0.01
LONGEST_PAUSE = 0.1
IDLE_SECONDS = 2.0  # with no run, after which the thread ends
TURN_SECONDS = 0.005  # of one run's count, after which the others have their turn
RECOUNT_SHARE = 0.01  # of the free space. In a shortage, all runs are counted again when this much has gone
AFTERMATH_SECONDS = 60.0  # after a run filled the disk, in which another's failure is put down to that


class DiskGuard:
    """Counts the live runs' files on a thread of its own. They take turns, so that none stalls another."""

    def __init__(self, scratch_root: Callable[[], str], make_room: Callable[[], bool]) -> None:
        """`make_room` is tried before a run is stopped. It returns at once: True if room is being made."""
        self._scratch_root = scratch_root
        self._make_room = make_room
        self._uses: set[DiskUse] = set()
        self._thread_lock = threading.Lock()
        self._has_thread = False
        self._check_lock = threading.Lock()
        self._recounted_with_kb = math.inf
        self._overfilled_at = -math.inf

    def watch(self, use: DiskUse) -> None:
        self._uses.add(use)
        with self._thread_lock:
            if not self._has_thread:
                threading.Thread(target=self._patrol, name="disk guard", daemon=True).start()
                self._has_thread = True

    def forget(self, use: DiskUse) -> None:
        self._uses.discard(use)

    def is_full(self) -> bool:
        return any(room.is_full for room in rooms_of(self._scratch_root()))

    def find_who_filled(self, failed: DiskUse) -> None:
        """Check at once, since a run has failed and the disk is full. It may be the one that filled it."""
        with self._check_lock:
            uses = list(self._uses)
            for use in uses:
                if not use.has_ended:
                    use.take_turn(TURN_SECONDS)
            for room in rooms_of(self._scratch_root()):
                furthest = max(uses, key=lambda use: use.excess_kb(room))
                if room.is_full and furthest.is_over(room):
                    self._overfilled_at = steady_time()
                    if furthest is failed:
                        failed.blame(room)

    def was_filled_during(self, use: DiskUse) -> bool:
        """Whether a run that was over left the disk full not long ago, while this one was running."""
        return self._overfilled_at >= max(use.began_at, steady_time() - AFTERMATH_SECONDS)

    def _patrol(self) -> None:
        busy_at = steady_time()
        while True:
            with self._thread_lock:
                if self._uses:
                    busy_at = steady_time()
                elif steady_time() > busy_at + IDLE_SECONDS:
                    self._has_thread = False
                    return
            with self._check_lock:
                pause = self._check(list(self._uses))
            time.sleep(pause)

    def _check(self, uses: list[DiskUse]) -> float:
        """Count what is due, and stop a run if room is short. Returns how long to wait for the next check."""
        rooms = rooms_of(self._scratch_root())
        self._recount_if_shrinking(rooms, uses)
        now = steady_time()
        counted = {use: use.take_turn(TURN_SECONDS) for use in uses if use.is_due(now)}
        if counted:
            rooms = rooms_of(self._scratch_root())
        for room in rooms:
            if _spare_kb(room, uses) < 0 and (chosen := _choose_to_stop(room, uses, counted)):
                self._stop_unless_room_is_made(chosen, room)
            if room.is_full and any(use.overfilled for use in uses):
                self._overfilled_at = steady_time()
        if any(use.is_due(now) for use in uses):
            return SHORTEST_PAUSE
        return min((_pause(room, uses) for room in rooms), default=LONGEST_PAUSE)

    def _stop_unless_room_is_made(self, use: DiskUse, room: Room) -> None:
        can_wait = room.free_kb > room.reserve_kb / 2
        if not (can_wait and self._make_room()):
            use.blame(room)
            use.stop()

    def _recount_if_shrinking(self, rooms: list[Room], uses: list[DiskUse]) -> None:
        """In a shortage have every run counted, unless it is an old one that nothing is adding to."""
        free_kb = min((room.free_kb for room in rooms if _spare_kb(room, uses) < 0), default=math.inf)
        if free_kb < self._recounted_with_kb * (1 - RECOUNT_SHARE):
            self._recounted_with_kb = free_kb
            for use in uses:
                use.count_soon()
        self._recounted_with_kb = max(self._recounted_with_kb, free_kb)


def _choose_to_stop(room: Room, uses: list[DiskUse], counted: dict[DiskUse, Tally]) -> DiskUse | None:
    """The run that is furthest over, once that is certain."""
    uses = [use for use in uses if not use.overfilled]
    over = [use for use in uses if not use.has_ended and use.can_stop() and use.is_over(room)]
    if not over:
        return None
    chosen = max(over, key=lambda use: use.excess_kb(room))
    now = steady_time()
    # The cause may be a run that is still being counted, or one that has ended and will soon give room back
    is_in_doubt = any(
        use.is_due(now) or use.excess_kb(room) > chosen.excess_kb(room) for use in uses if use is not chosen
    )
    if is_in_doubt and room.free_kb > room.reserve_kb:
        return None
    if room.taken_by(counted.get(chosen, Tally())) <= chosen.given_kb:
        chosen.count_soon()  # it may have deleted files since its last count
        return None
    return chosen


def _spare_kb(room: Room, uses: list[DiskUse]) -> float:
    """The room that is free, and kept for no run. That of stopped runs is about to be free."""
    owed = [use for use in uses if use.is_promised and not (use.has_ended or use.overfilled)]
    promised = sum(max(-use.excess_kb(room), 0) for use in owed)
    returning = sum(room.taken_by(use.tally) for use in uses if use.overfilled)
    return room.free_kb - room.reserve_kb - min(promised, MOST_KEPT_KB) + returning


def _pause(room: Room, uses: list[DiskUse]) -> float:
    spare_kb = _spare_kb(room, uses)
    distance_kb = spare_kb if spare_kb > 0 else room.free_kb
    return min(max(distance_kb / FASTEST_KB_A_SECOND, SHORTEST_PAUSE), LONGEST_PAUSE)
