"""What it takes to mirror a real HTCondor pool with 50,000 queued jobs, and what that costs its schedd.

    python -m benchmarks.mirror [--pool caraway-full] [--scale 0.1]

The jobs are idle, in clusters of a thousand, and each has arguments of its own. It needs root, as HTCondor's
launcher does.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks.measurements import exit_on_sigterm, scaled
from benchmarks.pools import CarawayPool, running, until
from benchmarks.pools.attached_site import Site, attach, running_site

JOB = "executable = /bin/sleep\narguments = $(Process)\nrequirements = TARGET.NoSuchFeature =?= true\n"
CLUSTER_SIZE = 1000
# The timers that would add to the schedd's load, as HTCondor ships them
CONFIG = "NUM_CPUS = 8\nNEGOTIATOR_INTERVAL = 60\nSCHEDD_INTERVAL = 300\nPERIODIC_EXPR_INTERVAL = 60"
WATCHING_SECONDS = 30
CHANGES = 10
TIME_POLLS = """import time
from scheduler.models import Schedd
from scheduler.remote.attached.credentials import client_of
from scheduler.remote.attached.schedd_poll import Progress, ScheddPoll
schedd, progress = Schedd.objects.get(), Progress()
for _ in range(21):
    began = time.monotonic()
    ScheddPoll(schedd, client_of(schedd.pool), progress).run()
    print(time.monotonic() - began)
"""


def schedd_seconds(site: Site) -> float:
    """The schedd's CPU time, with that of the children that it forks to answer queries."""
    (schedd,) = (it for it in psutil.Process(site.pid).children() if it.name() == "condor_schedd")
    return sum(schedd.cpu_times()[:4])


def share_of_a_core(site: Site) -> float:
    before = schedd_seconds(site)
    time.sleep(WATCHING_SECONDS)
    return (schedd_seconds(site) - before) / WATCHING_SECONDS * 100


def mirrored(pool: CarawayPool) -> int:
    found = pool.api("GET", "/submissions?pool=campus&limit=10000")[1]["submissions"]
    return sum(it["totals"]["idle"] for it in found)


def delay(site: Site, command: list[str], shows: Callable[[], object]) -> float:
    site.run(*command)
    began = time.monotonic()
    until(shows, 600, 0.05)
    return time.monotonic() - began


def delays(pool: CarawayPool, site: Site) -> dict[str, list[float]]:
    """From the end of HTCondor's own command until Caraway has the change, with the job's page open."""
    session = pool.session()
    found: dict[str, list[float]] = {"condor_hold": [], "condor_qedit": []}
    query = {"pool": "campus", "columns": ["ScheddClusterId", "ProcId"], "limit": CHANGES}

    def has(label: str, name: str, value: int) -> bool:
        return bool(pool.api("GET", f"/jobs/{label}")[1]["attributes"][name] == value)

    for label, cluster, proc in pool.api("POST", "/jobs/query", query)[1]["rows"]:
        job = f"{cluster}.{proc}"
        pool.page(f"/jobs/{label}/", session=session)
        edit = ["condor_qedit", job, "RequestMemory", "777"]
        found["condor_qedit"].append(delay(site, edit, partial(has, label, "RequestMemory", 777)))
        found["condor_hold"].append(delay(site, ["condor_hold", job], partial(has, label, "JobStatus", 5)))
    return found


def measure(kind: str, jobs: int) -> dict[str, float]:
    with running_site(CONFIG) as site, running(kind, "NUM_CPUS = 1") as pool:
        assert isinstance(pool, CarawayPool)
        for first in range(0, jobs, CLUSTER_SIZE):
            site.submit(f"{JOB}queue {min(CLUSTER_SIZE, jobs - first)}", site.scratch())
        figures = {"schedd's CPU, not attached, % of a core": share_of_a_core(site)}
        spent = schedd_seconds(site)
        attach(pool, site)
        began = time.monotonic()
        until(lambda: mirrored(pool) == jobs, 1200, 0.5)
        figures[f"first pass over {jobs} jobs, s"] = time.monotonic() - began
        figures["schedd's CPU for the first pass, s"] = schedd_seconds(site) - spent
        figures["schedd's CPU, mirrored and quiet, % of a core"] = share_of_a_core(site)
        for command, seconds in delays(pool, site).items():
            figures[f"{command} until it shows, median s"] = statistics.median(seconds)
            figures[f"{command} until it shows, worst s"] = max(seconds)
        listing, *quiet = map(float, pool.manage("shell", "--verbosity=0", "--command", TIME_POLLS).split())
        figures["first pass after a restart, s"] = listing
        figures["quiet pass, median s"] = statistics.median(quiet)
        figures["load average"] = os.getloadavg()[1]
        pool.check()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pool", default="caraway", choices=("caraway", "caraway-full"))
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    exit_on_sigterm()
    for label, figure in measure(options.pool, scaled(50_000, options.scale)).items():
        print(f"{label:50}{figure:8.3f}")


if __name__ == "__main__":
    main()
