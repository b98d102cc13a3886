"""Prefetch queues: which run has each slot, and which wait for it. See scheduler/execution/prefetch.py."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable

from caraway.protocol import RunSpec


class PrefetchQueues:
    """Decides when each run begins. `begin` starts one, and `give_back` reports one that never will."""

    def __init__(self, begin: Callable[[RunSpec], None], give_back: Callable[[int], None]) -> None:
        self._begin = begin
        self._give_back = give_back
        self._holders: dict[int, int] = {}  # by slot index, the run that has the slot
        self._queues: defaultdict[int, deque[RunSpec]] = defaultdict(deque)
        self.waiting: dict[int, tuple[RunSpec, asyncio.TimerHandle]] = {}  # by run

    def admit(self, spec: RunSpec) -> None:
        """Queue a prefetched run if its slot is taken. Begin any other run at once."""
        if spec.patience_seconds and spec.slot_index in self._holders:
            timer = asyncio.get_running_loop().call_later(spec.patience_seconds, self.recall, [spec.id])
            self.waiting[spec.id] = spec, timer
            self._queues[spec.slot_index].append(spec)
        else:
            self.occupy(spec)
            self._begin(spec)

    def occupy(self, spec: RunSpec) -> None:
        self._holders[spec.slot_index] = spec.id

    def recall(self, runs: list[int]) -> None:
        """Give back those of the runs that have not begun."""
        for run in runs:
            if run in self.waiting:
                self._dequeue(run)
                self._give_back(run)

    def queued_behind(self, spec: RunSpec) -> list[int]:
        """The runs that wait for this run's slot. None do if another run has taken the slot since."""
        if not self._has_slot(spec):
            return []
        return [queued.id for queued in self._queues[spec.slot_index]]

    def vacate(self, spec: RunSpec) -> None:
        """Free an ended run's slot, and begin the first run of its queue.

        The run's result must be in the outbox, since the server has to hear of that first.
        """
        queued = self.queued_behind(spec)
        if self._has_slot(spec):
            del self._holders[spec.slot_index]
        if queued:
            self.admit(self._dequeue(queued[0]))

    def _has_slot(self, spec: RunSpec) -> bool:
        return self._holders.get(spec.slot_index) == spec.id

    def _dequeue(self, run: int) -> RunSpec:
        spec, timer = self.waiting.pop(run)
        timer.cancel()
        self._queues[spec.slot_index].remove(spec)
        return spec
