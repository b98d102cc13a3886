"""Which run has each seat, and which wait in line for it. See scheduler/execution/prefetch.py."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable

from caraway.protocol import RunSpec


class Seats:
    def __init__(self, begin: Callable[[RunSpec], None], give_back: Callable[[int], None]) -> None:
        self._begin, self._give_back = begin, give_back
        self._holders: dict[int, int] = {}
        self._lines: defaultdict[int, deque[RunSpec]] = defaultdict(deque)
        self.waiting: dict[int, tuple[RunSpec, asyncio.TimerHandle]] = {}

    def admit(self, spec: RunSpec) -> None:
        if spec.patience_seconds and spec.slot_index in self._holders:
            timer = asyncio.get_running_loop().call_later(spec.patience_seconds, self.recall, [spec.id])
            self.waiting[spec.id] = spec, timer
            self._lines[spec.slot_index].append(spec)
        else:
            self._holders[spec.slot_index] = spec.id
            self._begin(spec)

    def recall(self, runs: list[int]) -> None:
        """Give back those that have not begun."""
        for run in runs:
            if run in self.waiting:
                self._give_back(self._leave_line(run).id)

    def line_behind(self, spec: RunSpec) -> list[int]:
        return (
            [it.id for it in self._lines[spec.slot_index]]
            if self._holders.get(spec.slot_index) == spec.id
            else []
        )

    def vacate(self, spec: RunSpec) -> None:
        """Call once its result is in the outbox, since the server must hear of that first."""
        line = self.line_behind(spec)
        if self._holders.get(spec.slot_index) == spec.id:
            del self._holders[spec.slot_index]
        if line:
            self.admit(self._leave_line(line[0]))

    def _leave_line(self, run: int) -> RunSpec:
        spec, timer = self.waiting.pop(run)
        timer.cancel()
        self._lines[spec.slot_index].remove(spec)
        return spec
