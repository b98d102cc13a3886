"""The memory of a run that has no cgroup, with the pages that its processes share counted once.

A process's resident size is cheap to read, but for its proportional set size the kernel walks all its pages.
So that is read only when it could raise the peak, and a little at a time.
"""

import contextlib
import time
from collections.abc import Callable

from caraway.agent.supervisor import processes

READING_SECONDS = 0.05  # in one sample, after which the other processes wait for the next
REST = 20  # seconds without reading, for each second that it took


class MemoryGauge:
    def __init__(self, as_owner: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self.as_owner = as_owner  # root needs CAP_SYS_PTRACE to read another's pages, and may lack it
        self.peak_kb = 0
        self.resident_kb = 0
        self.unread: list[int] = []
        self.shares_kb: dict[int, int] = {}
        self.rests_until = 0.0

    @property
    def used_kb(self) -> int:
        """At most this, as of the last sample."""
        return min(self.resident_kb, self.peak_kb)

    def note(self, size_kb: int) -> None:
        self.peak_kb = max(self.peak_kb, size_kb)

    def sample(self, resident_kb: dict[int, int], now: float) -> None:
        """Update the peak, given the resident size of each process of the run."""
        self.note(max(resident_kb.values(), default=0))
        self.resident_kb = sum(resident_kb.values())
        if now < self.rests_until:
            return
        if not self.unread and self.resident_kb > self.peak_kb:
            self.unread = list(resident_kb)
        if self.unread:
            began = time.thread_time()
            self._read_some()
            self.rests_until = now + REST * (time.thread_time() - began)

    def _read_some(self) -> None:
        enough_at = time.thread_time() + READING_SECONDS
        with self.as_owner():
            while self.unread and time.thread_time() < enough_at:
                pid = self.unread.pop()
                self.shares_kb[pid] = processes.proportional_kb(pid)
        if not self.unread:
            # The share of a process that has ended meanwhile is also in those that were read after it.
            self.note(sum(share for pid, share in self.shares_kb.items() if processes.resident_kb(pid)))
            self.shares_kb = {}
