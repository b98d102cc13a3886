"""How much memory the host really has, and whom its kernel kills when that runs out. Sizes are in KiB."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator

from caraway.agent.supervisor.cgroups.discovery import UNIFIED, own_folders

FIRST_TO_GO = 1000  # the highest oom_score_adj
LEAST_RESERVE_KB = 512 << 10
MOST_RESERVE_KB = 2 << 20


def total_kb() -> int:
    """The host's memory, or the limit of a cgroup that this process is in, such as a container's."""
    sizes = [_meminfo_kb(b"MemTotal:")]
    folders = own_folders()
    folder = folders.get("memory") or folders.get(UNIFIED, "")
    name = "memory.limit_in_bytes" if "memory" in folders else "memory.max"
    while os.path.exists(f"{folder}/cgroup.procs"):
        with contextlib.suppress(OSError, ValueError), open(f"{folder}/{name}") as file:  # or it is "max"
            sizes.append(int(file.read()) >> 10)
        folder = os.path.dirname(folder)
    return min(sizes)


def reserve_kb(host_kb: int) -> int:
    """What jobs are kept out of, for the agent and the system."""
    return min(max(host_kb // 20, LEAST_RESERVE_KB), MOST_RESERVE_KB, host_kb // 4)


def available_kb() -> int:
    return _meminfo_kb(b"MemAvailable:")


def _meminfo_kb(label: bytes) -> int:
    with open("/proc/meminfo", "rb", buffering=0) as file:
        return int(file.read(4096).partition(label)[2].split(None, 1)[0])


class OomScores:
    """Has the kernel kill the job that is furthest over its memory, and any job before the agent.

    The kernel picks the process whose size is greatest, after adding a thousandth of the memory for each
    point of its oom_score_adj. So a job's score is the highest, less what it was given.
    """

    def __init__(self, memory_kb: int) -> None:
        self.memory_kb = memory_kb
        self._own_file: int | None = None
        with contextlib.suppress(OSError):  # some sandboxes hide it
            self._own_file = os.open("/proc/self/oom_score_adj", os.O_RDWR)
            self._own = os.read(self._own_file, 16)

    def score_for(self, given_kb: int) -> int:
        return max(FIRST_TO_GO - math.ceil(FIRST_TO_GO * given_kb / self.memory_kb), 0)

    @contextlib.contextmanager
    def passing_on(self, given_kb: int) -> Iterator[None]:
        """Have a job's score for a moment, so that a child is born with it."""
        self._set_own(b"%d" % self.score_for(given_kb))
        try:
            yield
        finally:
            self._set_own(None)

    def _set_own(self, score: bytes | None) -> None:
        if self._own_file is not None:
            with contextlib.suppress(OSError):
                os.write(self._own_file, score or self._own)

    def set(self, pids: Iterable[int], score: int) -> None:
        for pid in pids:
            with contextlib.suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as file:
                file.write(b"%d" % score)
