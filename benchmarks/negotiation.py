"""One negotiation cycle that fills a large pool, commit included, and again with ten times the idle jobs.

    python -m benchmarks.negotiation [--scale 0.1] [--full]

The database and the cycle are real. The machines only say hello, and run nothing.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import django

from benchmarks.measurements import exit_on_sigterm
from console.common.home import Home
from console.launch.servers import start_servers

MACHINES = 500
CORES_EACH = 20
JOBS = 100_000
AUTO_CLUSTERS = 200
USERS = 100
GROUPS = 20
TARGET_SECONDS = 5
TARGET_GROWTH = 2


def build_pool(machines: int) -> None:
    from benchmarks.hello import first_hello
    from caraway import protocol
    from scheduler.execution.registration import enrol
    from scheduler.execution.session import open_all
    from scheduler.models import User
    from scheduler.operations.config.imports import import_text

    lines = [f"GROUP_NAMES = {', '.join(f'g{at}' for at in range(GROUPS))}", "GROUP_ACCEPT_SURPLUS = true"]
    lines += [f"GROUP_QUOTA_DYNAMIC_g{at} = {(at % 4 + 1) / 50}" for at in range(GROUPS)]
    lines += ["SOLVER_LIMIT = 300", "Rack = $(DETECTED_DISK) % 10", "STARTD_ATTRS = Rack"]
    import_text("\n".join(lines), User.objects.create(username="admin", is_superuser=True))
    User.objects.bulk_create(User(username=f"user{at}") for at in range(USERS))
    accounts = protocol.Accounts(own="root", can_switch=True)
    for at in range(machines):
        memory = 65536 << at % 3
        hardware = protocol.Hardware(cpus=CORES_EACH, memory_mb=memory, disk_kb=10**9 + at, arch="X86_64")
        hello = first_hello(hardware, accounts)
        open_all([(enrol(f"node{at}")[1], hello)])


def queue_jobs(count: int) -> None:
    from caraway.language.submit import parse
    from scheduler.models import User
    from scheduler.submit.clusters import submit

    for auto_cluster in range(AUTO_CLUSTERS):
        user = auto_cluster % USERS
        lines = [
            "executable = /bin/true",
            f"accounting_group = g{user % GROUPS}",
            f"request_memory = {512 + 8 * auto_cluster}",
            f"requirements = TARGET.Rack != {auto_cluster % 10}" * (auto_cluster % 3 == 0),
            "rank = TARGET.TotalMemory" * (auto_cluster % 5 == 0),
            "concurrency_limits = solver" * (auto_cluster % 11 == 0),
            f"queue {count // AUTO_CLUSTERS}",
        ]
        submit(User.objects.get(username=f"user{user}"), parse("\n".join(lines)))


def empty_the_machines() -> None:
    from scheduler.execution.reports import abandon
    from scheduler.jobs.ledger import open_ledger
    from scheduler.models import Machine, Run

    for machine in Machine.objects.all():
        with open_ledger("benchmark") as ledger:
            abandon(
                ledger, ledger.load_runs(Run.objects.open().filter(machine=machine)), "To be matched again."
            )


def timed_cycles() -> tuple[int, int, float, float]:
    """The idle jobs, those started, and the seconds of the cycle that fills the pool and of the next."""
    from scheduler.maintenance.invariants import violations
    from scheduler.models import Job, Machine
    from scheduler.negotiation.auto_clusters import assign_auto_clusters
    from scheduler.negotiation.cycle import run_cycle

    while assign_auto_clusters():
        pass
    Machine.objects.update(last_contact=time.time())
    waiting = Job.objects.waiting()
    assert waiting.values("auto_cluster").order_by().distinct().count() == AUTO_CLUSTERS
    idle = waiting.count()
    began = time.perf_counter()
    started = run_cycle()
    filled = time.perf_counter()
    run_cycle()
    ended = time.perf_counter()
    assert started == Machine.objects.count() * CORES_EACH, f"only {started} jobs started"
    assert not violations()
    return idle, started, filled - began, ended - filled


def measure(scale: float) -> None:
    build_pool(max(10, round(MACHINES * scale)))
    jobs = round(JOBS * scale)
    seconds = []
    print(f"{'idle jobs':>12}{'started':>10}{'cycle, s':>10}{'next cycle, s':>15}")
    for more in (jobs, 9 * jobs):
        empty_the_machines()
        queue_jobs(more)
        idle, started, first_cycle, next_cycle = timed_cycles()
        print(f"{idle:12,}{started:10,}{first_cycle:10.2f}{next_cycle:15.2f}", flush=True)
        seconds.append(first_cycle)
    print(f"The first took {seconds[0]:.2f} s (target: {TARGET_SECONDS} at full size).")
    print(f"Ten times the jobs took {seconds[1] / seconds[0]:.2f} times as long (target: {TARGET_GROWTH}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="multiply the machines and the jobs by this")
    parser.add_argument("--full", action="store_true", help="on PostgreSQL and Redis")
    options = parser.parse_args()
    exit_on_sigterm()
    with ExitStack() as closing:
        home = closing.enter_context(tempfile.TemporaryDirectory(prefix="caraway-benchmark-"))
        os.environ.update(CARAWAY_HOME=home, DJANGO_SETTINGS_MODULE="console.settings")
        for name in ("DATABASE_URL", "REDIS_URL"):
            os.environ.pop(name, None)
        if options.full:
            start_servers(Home(Path(home)), closing)
        django.setup()  # the functions above import models only after this
        from console import management
        from console.launch.services import settle_memory

        management.run(["migrate", "--verbosity=0"])
        settle_memory()  # as the server does
        measure(options.scale)


if __name__ == "__main__":
    main()
