"""What other users feel during each bulk row of the race, and how those rows grow with ten times the jobs.

    python -m benchmarks.bulk [--pools caraway,caraway-full] [--scale 0.1]

Meanwhile a job is submitted and a page is opened, over and over, so the rows take longer than in the race.
"""

from __future__ import annotations

import argparse
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

from benchmarks.pools import CarawayPool, running
from benchmarks.race import IN_PLACE, UNMATCHED, resident_megabytes, scaled, script, stamp, timed


class Felt(NamedTuple):
    seconds: float
    megabytes: float
    slowest_start: float
    slowest_page: float


def meanwhile(pool: CarawayPool, session: str, action: Callable[[], object]) -> Felt:
    work, starts, pages, memory = pool.scratch(), list[float](), list[float](), list[float]()
    job = script(work, f"date +%s.%N >> {work}/started")
    with ThreadPoolExecutor(1) as thread:
        seconds = thread.submit(timed, action)
        while not (seconds.done() and starts):
            time.sleep(0.2)
            began = time.time()
            pool.submit(f"executable = {job}\n{IN_PLACE}queue", work)
            starts.append(stamp(work / "started", len(starts)) - began)
            pages.append(timed(lambda: pool.page("/jobs/", session=session)))
            memory.append(resident_megabytes(pool))
        return Felt(seconds.result(), max(memory), max(starts), max(pages))


def measure(pool: CarawayPool, jobs: int) -> Iterator[tuple[str, Felt]]:
    session, clusters = pool.session(), []
    pool.page("/jobs/", session=session)  # which compiles its templates

    def submit() -> None:
        clusters.append(pool.submit(f"{UNMATCHED}queue {jobs}", pool.scratch()))

    def listed(*arguments: str) -> int:
        return len(pool.rows("condor_q", clusters[0], *arguments, "-af", "ClusterId", "ProcId", "JobStatus"))

    yield "submit", meanwhile(pool, session, submit)
    yield "list", meanwhile(pool, session, listed)
    yield "hold", meanwhile(pool, session, lambda: pool.run("condor_hold", clusters[0], timeout=900))
    assert listed("-constraint", "JobStatus == 5") == jobs
    yield "remove", meanwhile(pool, session, lambda: pool.run("condor_rm", clusters[0], timeout=900))
    assert listed() == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pools", default="caraway")
    parser.add_argument("--scale", type=float, default=1, help="multiply the numbers of jobs by this")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # so that the pool is stopped too
    for kind in options.pools.split(","):
        headings = ("seconds", "peak MB", "slowest start", "slowest page")
        print(f"{kind:20}" + "".join(f"{heading:>16}" for heading in headings))
        for jobs in (scaled(100_000, options.scale), scaled(1_000_000, options.scale)):
            with running(kind, f"NUM_CPUS = 8\nMAX_JOBS_PER_OWNER = {2 * jobs + 100}") as pool:
                for row, felt in measure(cast(CarawayPool, pool), jobs):
                    print(f"{row:8}{jobs:12,}" + "".join(f"{figure:16.2f}" for figure in felt), flush=True)


if __name__ == "__main__":
    main()
