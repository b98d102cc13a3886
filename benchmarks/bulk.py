"""How the race's bulk actions delay other users, and how they grow with ten times the jobs.

    python -m benchmarks.bulk [--pools caraway,caraway-full] [--scale 0.1]

Meanwhile a job is submitted and a page is opened, over and over, so the actions take longer than in the race.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

from benchmarks.measurements import (
    UNMATCHED,
    exit_on_sigterm,
    resident_megabytes,
    scaled,
    submit_to_start,
    timed,
)
from benchmarks.pools import CarawayPool, running


class Impact(NamedTuple):
    seconds: float
    megabytes: float
    slowest_start: float
    slowest_page: float


def measure_impact(pool: CarawayPool, session: str, action: Callable[[], object]) -> Impact:
    """Time the action, while starting jobs and opening pages as another user would."""
    starts: list[float] = []
    pages: list[float] = []
    memory: list[float] = []
    with ThreadPoolExecutor(1) as thread:
        seconds = thread.submit(timed, action)
        while not (seconds.done() and starts):
            time.sleep(0.2)
            starts.append(submit_to_start(pool))
            pages.append(timed(lambda: pool.page("/jobs/", session=session)))
            memory.append(resident_megabytes(pool))
        return Impact(seconds.result(), max(memory), max(starts), max(pages))


def measure(pool: CarawayPool, jobs: int) -> Iterator[tuple[str, Impact]]:
    session = pool.session()
    clusters = []
    pool.page("/jobs/", session=session)  # the first visit compiles templates

    def submit() -> None:
        clusters.append(pool.submit(f"{UNMATCHED}queue {jobs}", pool.scratch()))

    def listed(*arguments: str) -> int:
        return len(pool.rows("condor_q", clusters[0], *arguments, "-af", "ClusterId", "ProcId", "JobStatus"))

    def list_all() -> None:
        assert listed() == jobs

    yield "submit", measure_impact(pool, session, submit)
    yield "list", measure_impact(pool, session, list_all)
    yield "hold", measure_impact(pool, session, lambda: pool.run("condor_hold", clusters[0], timeout=900))
    assert listed("-constraint", "JobStatus == 5") == jobs
    yield "remove", measure_impact(pool, session, lambda: pool.run("condor_rm", clusters[0], timeout=900))
    assert listed() == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pools", default="caraway")
    parser.add_argument("--scale", type=float, default=1, help="multiply the numbers of jobs by this")
    options = parser.parse_args()
    exit_on_sigterm()
    for kind in options.pools.split(","):
        headings = ("seconds", "peak MB", "slowest start", "slowest page")
        print(f"{kind:20}" + "".join(f"{heading:>16}" for heading in headings))
        for jobs in (scaled(100_000, options.scale), scaled(1_000_000, options.scale)):
            with running(kind, f"NUM_CPUS = 8\nMAX_JOBS_PER_OWNER = {2 * jobs + 100}") as pool:
                for row, impact in measure(cast(CarawayPool, pool), jobs):
                    print(f"{row:8}{jobs:12,}" + "".join(f"{figure:16.2f}" for figure in impact), flush=True)


if __name__ == "__main__":
    main()
