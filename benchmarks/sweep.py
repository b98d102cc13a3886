"""How long the policy sweep takes over a deep queue, and how it delays listings and job starts.

    python -m benchmarks.sweep [--pools caraway,caraway-full] [--scale 0.1]

Each queued job has a periodic expression that reads an attribute of its own, so no two evaluate alike.
"""

from __future__ import annotations

import argparse
import statistics
import time

from benchmarks.measurements import IN_PLACE, exit_on_sigterm, scaled, submit_to_start, timed
from benchmarks.pools import running

WITH_POLICY = f"""executable = /bin/true
+Patience = $INT(Seconds)
Seconds = 86400 + $(Process)
requirements = TARGET.NoSuchFeature =?= true
periodic_remove = time() - QDate > Patience
periodic_release = HoldReasonCode == 34 && NumJobStarts < 3
{IN_PLACE}"""
TIME_SWEEPS = """import time
from scheduler.policy import periodic
for _ in range(3):
    began = time.monotonic()
    periodic.sweep(periodic.Site.load())
    print(time.monotonic() - began)
"""
WATCHING_SECONDS = 30  # long enough for the pool's own sweep to come round


def measure(kind: str, jobs: int) -> dict[str, float]:
    with running(kind, "NUM_CPUS = 8\nPERIODIC_EXPR_INTERVAL = 1") as pool:
        pool.submit(f"{WITH_POLICY}queue {jobs}", pool.scratch())
        starts: list[float] = []
        lists: list[float] = []
        deadline = time.monotonic() + WATCHING_SECONDS
        while time.monotonic() < deadline:
            starts.append(submit_to_start(pool))
            lists.append(timed(lambda: pool.run("condor_q", "-limit", "50", "-nobatch")))
        sweeps = pool.run("caraway", "shell", "--verbosity=0", "--command", TIME_SWEEPS).stdout.split()
    return {
        f"one sweep of {jobs} jobs, s": statistics.median(map(float, sweeps)),
        "submit to start, median s": statistics.median(starts),
        "submit to start, worst s": max(starts),
        "list 50 jobs, worst s": max(lists),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pools", default="caraway")
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    exit_on_sigterm()
    for kind in options.pools.split(","):
        for label, figure in measure(kind, scaled(100_000, options.scale)).items():
            print(f"{kind:14}{label:36}{figure:8.3f}")


if __name__ == "__main__":
    main()
