"""A large pool on the full stack, with SIMULATED agents: what it costs, how pages answer, and a restart.

    python -m benchmarks.scale [--scale 0.1]

At full size, 1,000 agents of 32 cores keep 32,000 jobs running while 1,000,000 wait. A job lasts an hour on
average. Costs are those of the server: web, worker, beat, PostgreSQL and Redis. A missed goal exits 1.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import resource
import socket
import statistics
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress

import psutil
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from benchmarks.measurements import exit_on_sigterm
from benchmarks.pools import CarawayPool, running, until
from benchmarks.simulated_agents import CORES, Fleet

AGENTS = 1000
QUEUED = 1_000_000
USERS = 10
OPEN_PAGES = 50
JOB_SECONDS = 3600
PAGE_GOAL_SECONDS = 0.5
RESTART_GOAL_SECONDS = 60
SHORTFALL = 0.01  # jobs keep ending, which leaves a few cores between jobs and shortens the queue
PAGES = (
    "/",
    "/submissions/",
    "/submissions/1/",
    "/jobs/",
    "/jobs/?state=running",
    "/jobs/1.0/",
    "/machines/",
    "/slots/",
    "/sharing/users/",
    "/status/",
)
_PARTS = ("web", "worker", "beat", "postgres", "redis-server")
_ENROL = """
import json
from django.test import Client
from scheduler.db import writing
from scheduler.execution.registration import enrol
client = Client()
client.force_login(User.objects.get())
with writing():
    agents = [enrol(f"simulated{n}")[1] for n in range(%d)]
    users = [Token.objects.issue(name="a", user=User.objects.create_user(f"user{n}"))[1] for n in range(%d)]
print(json.dumps([client.session.session_key, agents, users]))
"""
_DATABASE_BYTES = """
from django.db import connection
print(connection.cursor().execute("SELECT pg_database_size(current_database())").fetchone()[0])
"""


def show(label: str, figure: str) -> None:
    print(f"{label:52}{figure}", flush=True)


class Meter:
    """The CPU time of each part of the server, and the growth of web's memory, since the meter was made."""

    def __init__(self, pool: CarawayPool) -> None:
        self._pool = pool
        self.began = time.monotonic()
        self._cpu, self.megabytes = self._read()

    def _read(self) -> tuple[Counter[str], float]:
        cpu = Counter[str]()
        megabytes = 0.0
        for process in psutil.Process(self._pool.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                for part in {process.name(), *process.cmdline()} & set(_PARTS):
                    cpu[part] += sum(process.cpu_times()[:4])
                    if part == "web":
                        megabytes += process.memory_info().rss / 2**20
        return cpu, megabytes

    def stop(self, after: float = 0) -> Meter:
        time.sleep(after)
        cpu, megabytes = self._read()
        self.seconds = time.monotonic() - self.began
        self.grown = megabytes - self.megabytes
        self.parts = {part: max(cpu[part] - self._cpu[part], 0) / self.seconds for part in _PARTS}
        self.cores = sum(self.parts.values())
        return self

    def __str__(self) -> str:
        parts = ", ".join(f"{part} {cores:.2f}" for part, cores in self.parts.items() if cores >= 0.005)
        return f"{self.cores:.2f} cores ({parts})"


def metrics(pool: CarawayPool, session: str) -> dict[tuple[str, ...], float]:
    families = text_string_to_metric_families(pool.page("/metrics", session=session))
    return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}


def queue(pool: CarawayPool, users: list[str], jobs: int) -> None:
    def stored() -> int:
        return int(pool.manage("shell", "-c", _DATABASE_BYTES).split()[-1])

    before = stored()
    began = time.monotonic()
    for number, token in enumerate(users):
        text = f"executable = /bin/sleep\narguments = 3600\nrequest_memory = {100 + number}\n"
        body = {"name": "simulated", "description": f"{text}queue {math.ceil(jobs / len(users))}"}
        status, answer = pool.api("POST", "/submissions", body, token)
        assert status == 201, answer
    show(f"Submit {jobs:,} jobs", f"{time.monotonic() - began:.1f} s")
    show("A queued job: database space", f"{(stored() - before) / jobs:.0f} bytes")


def count_jobs(pool: CarawayPool, session: str, cores: int, queued: int) -> bool:
    """Whether the server's own count of running and idle jobs is what the benchmark meant to set up."""
    found = metrics(pool, session)
    busy, idle = found["caraway_jobs", "running"], found["caraway_jobs", "idle"]
    show("Running, and queued", f"{busy:,.0f} and {idle:,.0f}")
    least_busy, least_idle = (math.floor(goal * (1 - SHORTFALL)) for goal in (cores, queued))
    return least_busy <= busy <= cores and least_idle <= idle


def time_pages(pool: CarawayPool, session: str) -> bool:
    slowest = 0.0
    for path in PAGES:
        pool.page(path, session=session)  # the first visit compiles its templates
        times = []
        for _ in range(5):
            began = time.monotonic()
            pool.page(path, session=session)
            times.append(time.monotonic() - began)
        slowest = max(slowest, *times)
        show(
            f"Page {path}",
            f"median {statistics.median(times) * 1000:.0f} ms, most {max(times) * 1000:.0f} ms",
        )
    return slowest <= PAGE_GOAL_SECONDS


def watch_pages(pool: CarawayPool, session: str, steady: Meter, window: float) -> None:
    """Show what an open page costs. Each address differs, so no two share a rendering."""
    options = {"origin": pool.url, "additional_headers": {"Cookie": f"sessionid={session}"}, "proxy": None}
    with ExitStack() as closing:
        meter = Meter(pool)
        for number in range(OPEN_PAGES):
            address = f"ws{pool.url[4:]}/live{PAGES[number % len(PAGES)].split('?')[0]}?viewer={number}"
            closing.enter_context(connect(address, max_size=None, max_queue=None, close_timeout=0, **options))
        meter.stop(window)
    cost = f"{(meter.parts['web'] - steady.parts['web']) / OPEN_PAGES * 1000:.1f} ms of web's CPU a second"
    show(f"An open page, of {OPEN_PAGES}", f"{cost}, {meter.grown / OPEN_PAGES * 1024:.0f} kB")


def replace_jobs(pool: CarawayPool, fleet: Fleet, seconds: float) -> None:
    """Show what a job costs. Each machine ends one at a time, the worst case, as nothing is batched."""
    meter = Meter(pool)
    before = fleet.counts["exited"]
    while time.monotonic() - meter.began < seconds:
        wanted = fleet.counts["exited"] + len(fleet.agents)
        fleet.end_a_job_on_each()
        until(lambda wanted=wanted: fleet.counts["exited"] >= wanted, 300, 0.05)
    meter.stop()
    jobs = fleet.counts["exited"] - before
    cost = meter.cores * meter.seconds / jobs  # with a share of the steady work
    show("A job, from taking a slot to handing it on", f"at most {cost * 1000:.1f} ms of CPU")
    show("Jobs ending as fast as the server takes them", f"{jobs / meter.seconds:.0f} a second, {meter}")


def restart(pool: CarawayPool, fleet: Fleet) -> bool:
    """Restart the whole server, PostgreSQL and Redis too. Returns whether that met its goal."""
    joins = [agent.joins for agent in fleet.agents]
    pool.stop()
    began = time.monotonic()
    pool.start()
    until(lambda: all(it.connected and it.joins > n for it, n in zip(fleet.agents, joins, strict=True)), 600)
    back = time.monotonic() - began
    count = "print(Run.objects.filter(started_at__isnull=False).exclude(ending__in=['', 'exited']).count())"
    requeued = int(pool.manage("shell", "-c", count).split()[-1]) + fleet.counts["stopped"]
    show("Restart: from its start till every agent is back", f"{back:.1f} s, {requeued} jobs requeued")
    return back <= RESTART_GOAL_SECONDS and not requeued


def measure(pool: CarawayPool, scale: float, closing: ExitStack) -> dict[str, bool]:
    agents = max(round(AGENTS * scale), 1)
    cores = agents * CORES
    queued = round(QUEUED * scale)
    window = 15 if scale >= 0.1 else 2  # each agent sends a heartbeat within 15 s
    session, tokens, users = json.loads(pool.manage("shell", "-c", _ENROL % (agents, USERS)).splitlines()[-1])
    status, _ = pool.api("POST", f"/machines/{socket.gethostname()}/off", {})  # the one real agent
    assert status == 200
    queue(pool, users, queued + cores)
    fleet = Fleet(pool.url, tokens, JOB_SECONDS)
    meter = Meter(pool)
    closing.enter_context(fleet.serving())
    until(lambda: fleet.connected == agents, 600)
    show(f"Connect {agents:,} simulated agents", f"{meter.stop().seconds:.1f} s")
    until(lambda: fleet.reported, 900)
    show(f"Start {cores:,} jobs on them", f"{meter.stop().seconds:.1f} s, {meter}")
    steady = Meter(pool).stop(window)
    loaded = count_jobs(pool, session, cores, queued)
    show("The server, steady", str(steady))
    cost = f"{steady.cores / agents * 1000:.2f} ms of CPU a second, {meter.grown / agents * 1024:.0f} kB"
    show("An agent with its jobs: its share of that", cost)
    pages_kept_up = time_pages(pool, session)
    watch_pages(pool, session, steady, window / 2)
    replace_jobs(pool, fleet, window / 3)
    found = metrics(pool, session)
    for task in ("negotiate", "sweep"):
        mean = found["caraway_task_seconds_sum", task] / found["caraway_task_seconds_count", task]
        show(f"Mean time to {task}", f"{mean * 1000:.0f} ms")
    return {
        f"{cores:,} jobs run while {queued:,} wait": loaded,
        "pages answer within 500 ms": pages_kept_up,
        "a restart loses nothing": restart(pool, fleet),
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the agents and the queue")
    options = parser.parse_args()
    exit_on_sigterm()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"Simulated agents, sharing {os.cpu_count()} cores with the server")
    with ExitStack() as closing:
        pool = closing.enter_context(running("caraway-full", ""))
        assert isinstance(pool, CarawayPool)
        goals = measure(pool, options.scale, closing)
        pool.check()
    show("Load average over the last 1, 5 and 15 minutes", ", ".join(f"{it:.1f}" for it in os.getloadavg()))
    for goal, met in goals.items():
        show(f"Goal: {goal}", "met" if met else "MISSED")
    return 0 if all(goals.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
