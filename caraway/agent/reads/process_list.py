"""A run's processes, as `ps --forest` would list them."""

import contextlib
import os
import time

import psutil

from caraway.agent.supervisor import processes
from caraway.protocol.reads import MOST_PROCESSES, Process, Processes
from caraway.transfer.bundles import printable

LONGEST_COMMAND = 1000


def of_run(run: int, supervisor_pid: int) -> Processes:
    roots = processes.roots_of_run(supervisor_pid, run)
    waiting = [(pid, 0) for pid in reversed(roots)]
    found: list[Process] = []
    while waiting and len(found) < MOST_PROCESSES:
        pid, depth = waiting.pop()
        with contextlib.suppress(psutil.Error):
            found.append(_describe(psutil.Process(pid), depth))
            waiting += [(child, depth + 1) for child in sorted(_children(pid), reverse=True)]
    return Processes(found, bool(waiting))


def _children(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        threads = os.listdir(f"/proc/{pid}/task")
        return [child for thread in threads for child in processes.children_of_thread(pid, thread)]
    return []


def _describe(process: psutil.Process, depth: int) -> Process:
    with process.oneshot():
        words = process.as_dict(["cmdline"])["cmdline"] or [f"[{process.name()}]"]
        times = process.cpu_times()
        return Process(
            pid=process.pid,
            parent=process.ppid(),
            depth=depth,
            state=process.status(),
            command=printable(" ".join(words)[:LONGEST_COMMAND]),
            cpu_seconds=times.user + times.system,
            memory_kb=process.memory_info().rss >> 10,
            age_seconds=max(time.time() - process.create_time(), 0),
        )
