"""Send a large file, and many small ones, to a job and back, and check that they are intact.

    python -m benchmarks.transfer [--pools caraway,htcondor] [--scale 0.1]

Caraway's job runs on a second agent in another FileSystemDomain, so each byte crosses the server twice.
HTCondor's runs on the pool's one machine, with should_transfer_files = YES. Lower is better in every row.
"""

from __future__ import annotations

import argparse
import filecmp
import os
import random
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.measurements import exit_on_sigterm
from benchmarks.pools import KINDS, CarawayPool, Pool, running

LARGE_MB = 2048
SMALL_FILES = 10_000
JOB = """
executable = /bin/mv
arguments = sent returned
transfer_executable = false
should_transfer_files = YES
transfer_input_files = sent
transfer_output_files = returned
log = log
"""


def large_file(path: Path, scale: float) -> str:
    megabytes = max(round(LARGE_MB * scale), 1)
    block = random.Random(1).randbytes(2**20 - 8)
    with (path / "large").open("wb") as file:
        file.writelines(number.to_bytes(8) + block for number in range(megabytes))
    return f"one file of {megabytes:,} MB"


def small_files(path: Path, scale: float) -> str:
    count = max(round(SMALL_FILES * scale), 1)
    rng = random.Random(1)
    for number in range(count):
        (path / f"{number}.dat").write_bytes(rng.randbytes(rng.randrange(4096)))
    return f"{count:,} small files"


@contextmanager
def memory_readings(pool: Pool) -> Iterator[list[float]]:
    """Resident megabytes of the pool's processes, the second agent's aside, a few times a second."""
    first = psutil.Process(pool.pid)
    stop = threading.Event()
    processes = [first, *first.children()]

    def reading() -> float:
        return sum(process.memory_info().rss for process in processes if process.is_running()) / 2**20

    def watch() -> None:
        while not stop.wait(0.1):
            readings.append(reading())

    readings = [reading()]
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield readings
    finally:
        stop.set()
        watcher.join()


def round_trip(pool: Pool, work: Path) -> float:
    """The job gives the folder `sent` back as `returned`."""
    requirements = 'requirements = TARGET.Machine == "far"' if isinstance(pool, CarawayPool) else ""
    os.sync()  # so that writing the inputs is no part of it
    began = time.monotonic()
    pool.submit(f"{JOB}{requirements}\nqueue", work)
    pool.run("condor_wait", "log", cwd=work, timeout=900)
    took = time.monotonic() - began
    names = sorted(os.listdir(work / "sent"))
    assert sorted(os.listdir(work / "returned")) == names
    assert filecmp.cmpfiles(work / "sent", work / "returned", names, shallow=False)[0] == names
    return took


def measure(kind: str, scale: float) -> dict[str, float]:
    figures = {}
    with running(kind) as pool:
        if isinstance(pool, CarawayPool):
            pool.add_agent("far")
        first = pool.scratch() / "sent"
        first.mkdir()
        round_trip(pool, first.parent)  # the first job loads code, which is not the transfer's memory
        for make in (large_file, small_files):
            sent = pool.scratch() / "sent"
            sent.mkdir()
            what = make(sent, scale)
            with memory_readings(pool) as readings:
                figures[f"{what}, s"] = round_trip(pool, sent.parent)
            if isinstance(pool, CarawayPool):
                figures[f"{what}, server's growth in MB"] = max(readings) - readings[0]
            shutil.rmtree(sent.parent)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pools", default="caraway,htcondor", help=f"of {', '.join(KINDS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiply the size and the count by this")
    options = parser.parse_args()
    exit_on_sigterm()
    table = {kind: measure(kind, options.scale) for kind in options.pools.split(",")}
    print(f"{'':48}" + "".join(f"{kind:>16}" for kind in table) + "    second/first" * (len(table) > 1))
    for label in dict.fromkeys(label for figures in table.values() for label in figures):
        row = [figures.get(label) for figures in table.values()]
        ratio = f"{row[1] / row[0]:15.1f}x" if len(row) > 1 and row[0] and row[1] else ""
        print(
            f"{label:48}" + "".join(f"{'-':>16}" if each is None else f"{each:16.2f}" for each in row) + ratio
        )


if __name__ == "__main__":
    main()
