"""What the benchmarks share: their jobs, their sizes, and how they read time and memory."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.files import script
from benchmarks.pools import Pool, until

IN_PLACE = "should_transfer_files = NO\n"
UNMATCHED = f"""executable = /bin/true
arguments = $(Process)
+Shard = $(Process)
requirements = TARGET.NoSuchFeature =?= true
{IN_PLACE}"""


def exit_on_sigterm() -> None:
    """Make SIGTERM raise SystemExit, so that the pool is stopped too."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))


def scaled(count: int, scale: float, least: int = 2) -> int:
    return max(round(count * scale), least)


def timed(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def stamps(path: Path) -> list[float]:
    """The times that jobs have added to this file, with `date +%s.%N`."""
    return [float(line) for line in path.read_text().split()] if path.exists() else []


def stamp(path: Path, index: int) -> float:
    """Wait until the file has the time with this index, and return it."""
    return until(lambda: stamps(path)[index:], 120, 0.01)[0]


def submit_to_start(pool: Pool) -> float:
    """Seconds from typing condor_submit to the job's first instruction."""
    work = pool.scratch()
    job = script(work / "job.sh", f"date +%s.%N >> {work}/started")
    began = time.time()
    pool.submit(f"executable = {job}\n{IN_PLACE}queue", work)
    return stamp(work / "started", 0) - began


def resident_megabytes(pool: Pool) -> float:
    """Proportional set size of the pool's first process and all below it, the jobs aside."""
    waiting = [str(pool.pid)]
    total = 0
    while waiting:
        process = Path("/proc", waiting.pop())
        try:
            waiting += [pid for task in process.glob("task/*/children") for pid in task.read_text().split()]
            if (process / "comm").read_text().strip() != "sleep":
                total += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
        except (OSError, IndexError):  # it ended while being read
            continue
    return total / 1024
