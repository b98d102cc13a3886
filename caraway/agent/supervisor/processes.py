"""Finding a run's processes, with no privilege and no cgroup.

Each run is marked with its own value of RLIMIT_LOCKS, a limit that Linux no longer enforces. It is inherited
through fork, exec and setsid, and anyone can read it, so it tells whose an orphan is.
"""

import contextlib
import ctypes
import os
import resource
import signal
import time
from collections.abc import Iterable

from caraway.clock import steady_time

RLIMIT_LOCKS = 10
PR_SET_CHILD_SUBREAPER = 36
PF_FORKNOEXEC = 0x40
VFORK_SECONDS = 0.25
SERIAL_BITS = 32  # a mark is the agent's number, followed by the run's serial number
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PAGE_KB = os.sysconf("SC_PAGE_SIZE") // 1024

# Indexes into what `_stat` returns, named as in proc_pid_stat(5)
_STATE = 0
_SESSION = 3
_FLAGS = 6
_UTIME = 11
_STIME = 12
_CUTIME = 13
_CSTIME = 14
_NUM_THREADS = 17
_STARTTIME = 19
_RSS = 21


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def set_own_mark(mark: int) -> None:
    resource.setrlimit(RLIMIT_LOCKS, (mark, resource.getrlimit(RLIMIT_LOCKS)[1]))


def _read(path: str) -> bytes:
    """A file of /proc, or no bytes if its process has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def mark_of(pid: int) -> int:
    """The process's mark, or 0 if it has none."""
    fields = _read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split(None, 1)
    return int(fields[0]) if fields and fields[0].isdigit() else 0


def _stat(pid: int) -> list[bytes]:
    """The fields of proc_pid_stat(5), from the third on."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def session_of(pid: int) -> int:
    fields = _stat(pid)
    return int(fields[_SESSION]) if fields else 0


def children_of_thread(pid: int, thread: int | str) -> list[int]:
    return [int(child) for child in _read(f"/proc/{pid}/task/{thread}/children").split()]


def children_by_serial(supervisor: int) -> dict[int, list[int]]:
    """The supervisor's children, by the run in their marks. All of a run's processes descend from these."""
    grouped: dict[int, list[int]] = {}
    for child in children_of_thread(supervisor, supervisor):
        grouped.setdefault(mark_of(child) % 2**SERIAL_BITS, []).append(child)
    return grouped


def roots_of_run(supervisor: int, run: int) -> list[int]:
    """The supervisor's children that are the run's, oldest first."""
    return children_by_serial(supervisor).get(run % 2**SERIAL_BITS, [])


def with_descendants(roots: Iterable[int]) -> list[int]:
    """These processes and all that descend from them, parents before their children."""
    found = list(roots)
    for pid in found:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                found += children_of_thread(pid, thread)
    return found


def send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def measure(pids: Iterable[int]) -> tuple[float, float, dict[int, int]]:
    """The user and system seconds of these processes and their reaped children, and each one's KiB."""
    user = system = 0
    resident = {}
    just_now = (steady_time() - VFORK_SECONDS) * TICKS_PER_SECOND
    for pid in pids:
        if fields := _stat(pid):
            user += int(fields[_UTIME]) + int(fields[_CUTIME])
            system += int(fields[_STIME]) + int(fields[_CSTIME])
            # Between vfork and exec, a child shows all its parent's pages as its own.
            is_in_vfork = int(fields[_FLAGS]) & PF_FORKNOEXEC and int(fields[_STARTTIME]) > just_now
            if not is_in_vfork:
                resident[pid] = int(fields[_RSS]) * PAGE_KB
    return user / TICKS_PER_SECOND, system / TICKS_PER_SECOND, resident


def resident_kb(pid: int) -> int:
    fields = _stat(pid)
    return int(fields[_RSS]) * PAGE_KB if fields else 0


def proportional_kb(pid: int) -> int:
    """Its memory, with each page divided among those who share it. If that is hidden, its resident size."""
    fields = _read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2].split(None, 1)
    return int(fields[0]) if fields else resident_kb(pid)


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def any_runs_as(uid: int) -> bool:
    real_uid = f"\nUid:\t{uid}\t".encode()
    return any(real_uid in _read(f"/proc/{pid}/status") for pid in _all_pids())


def own_peak_kb() -> int:
    return int(_read("/proc/self/status").partition(b"VmHWM:")[2].split(None, 1)[0])


def is_alive(pid: int) -> bool:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)
    fields = _stat(pid)
    if not fields:
        return False
    return fields[_STATE] != b"Z" or int(fields[_NUM_THREADS]) > 1  # a zombie's threads may live on


def kill_leftovers(agent_number: int) -> None:
    """End whatever a dead supervisor of this agent left behind, and return once it is gone."""
    while True:
        marked = (pid for pid in _all_pids() if mark_of(pid) >> SERIAL_BITS == agent_number)
        living = list(filter(is_alive, with_descendants(marked)))
        if not living:
            return
        send_signal(living, signal.SIGKILL)
        time.sleep(0.02)
