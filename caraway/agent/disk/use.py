"""One run's part of the scratch disk, which is counted a little at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from caraway.agent.disk.room import Room
from caraway.agent.disk.tally import Tally
from caraway.clock import steady_time

FIRST_COUNT_AFTER = 0.5  # seconds
LONGEST_REST = 15.0  # between two counts of a folder that is quick to count
LEAST_BLAMED_KB = 8 << 10  # a run that is less far over is never why a disk is short
REST = 30  # seconds without counting, for each second that it took


@dataclass(eq=False)
class DiskUse:
    """The guard calls `count` and `stop`, on its own thread, until it `has_ended`."""

    given_kb: int = 0
    is_promised: bool = True  # room is kept free for what it was given
    count: Callable[[], Iterator[Tally]] = lambda: iter(())
    stop: Callable[[], None] = lambda: None
    can_stop: Callable[[], bool] = lambda: False
    tally: Tally = field(default_factory=Tally)
    peak_kb: int = 0
    overfilled: Room | None = None  # if it was stopped: the room that it left too little of
    stopped_with: Tally = field(default_factory=Tally)
    crowded_out: str = ""  # why it runs again, if a disk that it did not fill spoilt its result
    has_ended: bool = False
    began_at: float = field(default_factory=steady_time)
    _counting: Iterator[Tally] | None = None
    _so_far: Tally = field(default_factory=Tally)
    _counting_seconds: float = 0
    _rests_until: float = 0

    def is_due(self, now: float) -> bool:
        return not self.has_ended and now >= (self._rests_until or self.began_at + FIRST_COUNT_AFTER)

    def count_soon(self) -> None:
        self._rests_until = self.began_at

    def take_turn(self, seconds: float) -> Tally:
        """Count for about so long, and return how much this count has found so far."""
        began = steady_time()
        if self._counting is None:
            self._counting = self.count()
            self._so_far = Tally()
            self._counting_seconds = 0
        is_whole = True
        for self._so_far in self._counting:  # noqa: B020
            if steady_time() > began + seconds:
                is_whole = False
                break
        self._counting_seconds += steady_time() - began
        if not self.has_ended:  # or else its last count, on another thread, is the one to keep
            self.note(self._so_far, is_whole)
        if is_whole:
            self._rest()
        return self._so_far

    def note(self, tally: Tally, is_whole: bool) -> None:
        """Take in a count. One that is not whole can only show growth."""
        self.tally = tally if is_whole else Tally(*map(max, self.tally, tally))
        self.peak_kb = max(self.peak_kb, tally.kb)

    def _rest(self) -> None:
        now = steady_time()
        self._counting = None
        usual_rest = min(max((now - self.began_at) / 10, 1), LONGEST_REST)
        self._rests_until = now + max(usual_rest, REST * self._counting_seconds)

    def blame(self, room: Room) -> None:
        self.stopped_with = self.tally
        self.overfilled = room

    def excess_kb(self, room: Room) -> float:
        """How far it is over what it was given. Negative: how much it may yet take."""
        return room.taken_by(self.tally) - self.given_kb

    def is_over(self, room: Room) -> bool:
        """Whether it is so far over that stopping it would be of use."""
        return self.excess_kb(room) > max(room.reserve_kb / 10, LEAST_BLAMED_KB)
