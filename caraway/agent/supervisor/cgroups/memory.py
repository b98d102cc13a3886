"""A cgroup's memory controller, with the same interface on both versions. Sizes are in KiB."""

import abc
import contextlib
from typing import ClassVar, NamedTuple

from caraway.agent.supervisor.cgroups.cgroup import Cgroup

MOST_GROWTH_KB = 2 << 20  # that a run is taken to manage between two samples


class Sample(NamedTuple):
    used_kb: int  # what the kernel cannot drop, which includes files in a tmpfs
    cached_kb: int  # the page cache, which it can
    major_faults: int


class MemoryController(abc.ABC):
    _limit: ClassVar[str]
    _no_limit: ClassVar[str]
    _charge: ClassVar[str]
    _peak_charge: ClassVar[str]
    _events: ClassVar[str]
    _swap_allowed: ClassVar[str]

    def __init__(self, cgroup: Cgroup) -> None:
        self.cgroup = cgroup

    def set_limit(self, size_kb: int | None) -> None:
        """Beneath the charge, this waits for the kernel to reclaim. If it cannot, v1 raises and v2 kills."""
        self.cgroup.set(self._limit, self._no_limit if size_kb is None else size_kb << 10)

    def forbid_swap(self) -> None:
        """Or a job at its limit would crawl on in swap. A kernel with no swap lacks the file."""
        with contextlib.suppress(FileNotFoundError):
            self.cgroup.set(self._swap_allowed, 0)

    def charge_kb(self) -> int:
        """All that counts against the limit, which includes the page cache."""
        return int(self.cgroup.read(self._charge)) >> 10

    def peak_charge_kb(self) -> int | None:
        try:
            return int(self.cgroup.read(self._peak_charge)) >> 10
        except FileNotFoundError:  # v2, before Linux 5.19
            return None

    def oom_kills(self) -> int:
        return self.cgroup.read_counts(self._events).get("oom_kill", 0)

    @abc.abstractmethod
    def reset_peak_charge(self) -> bool:
        """False if the kernel cannot."""

    @abc.abstractmethod
    def sample(self) -> Sample: ...

    @abc.abstractmethod
    def was_killed_at_limit(self, peak_used_kb: int) -> bool:
        """Tells a kill at this cgroup's own limit from one because the machine was full."""


class _V1(MemoryController):
    _limit = "memory.limit_in_bytes"
    _no_limit = "-1"
    _charge = "memory.usage_in_bytes"
    _peak_charge = "memory.max_usage_in_bytes"
    _events = "memory.oom_control"
    _swap_allowed = "memory.swappiness"

    def reset_peak_charge(self) -> bool:
        self.cgroup.write(self._peak_charge, 0)
        return True

    def sample(self) -> Sample:
        sizes = self.cgroup.read_counts("memory.stat")
        shared = sizes.get("total_shmem", 0)
        used = sizes["total_rss"] + shared + sizes.get("total_swap", 0)  # a full machine swaps all the same
        return Sample(used >> 10, (sizes["total_cache"] - shared) >> 10, sizes["total_pgmajfault"])

    def was_killed_at_limit(self, peak_used_kb: int) -> bool:
        """v1 says only that the limit was reached, as the page cache alone may have done long before."""
        limit_kb = int(self.cgroup.read(self._limit)) >> 10
        was_reached = int(self.cgroup.read("memory.failcnt")) > 0 or (self.peak_charge_kb() or 0) >= limit_kb
        return was_reached and limit_kb - peak_used_kb < MOST_GROWTH_KB


class _V2(MemoryController):
    _limit = "memory.max"
    _no_limit = "max"
    _charge = "memory.current"
    _peak_charge = "memory.peak"
    _events = "memory.events"
    _swap_allowed = "memory.swap.max"

    def reset_peak_charge(self) -> bool:
        return False  # Linux 6.12 can, but only as seen through the descriptor that was written to

    def sample(self) -> Sample:
        sizes = self.cgroup.read_counts("memory.stat")
        shared = sizes["shmem"]
        return Sample((sizes["anon"] + shared) >> 10, (sizes["file"] - shared) >> 10, sizes["pgmajfault"])

    def was_killed_at_limit(self, peak_used_kb: int) -> bool:
        return self.cgroup.read_counts(self._events)["oom"] > 0


def memory_controller(cgroup: Cgroup | None) -> MemoryController | None:
    if cgroup is None or not cgroup.has("memory"):
        return None
    return _V1(cgroup) if cgroup.version == 1 else _V2(cgroup)
