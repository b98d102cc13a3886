"""What is wrong with a running pool, and how to fix it. The status page and the doctor both show these."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import redis
from django.conf import settings
from django.template.defaultfilters import filesizeformat

from caraway import __version__
from console.celery import QUEUES
from console.common.text import first_few
from scheduler import standby, tasks
from scheduler.config import knobs
from scheduler.execution import faults
from scheduler.maintenance import vitals
from scheduler.models import Histogram, Machine, PoolState

ROLES = (vitals.WEB, vitals.BEAT, *QUEUES)
SWEEP_OVERDUE_SECONDS = 60
CYCLE_OVERDUE_SECONDS = 60  # past NEGOTIATOR_INTERVAL
_LOW_DISK_BYTES = 1 << 30
MACHINES_NAMED = 5


@dataclass(frozen=True)
class Finding:
    problem: str
    """Every user may read this."""
    remedy: str
    """Only operators read this. Commands in it are between backticks."""
    serious: bool = True
    """False if the pool still does its work."""

    @property
    def remedy_parts(self) -> list[str]:
        """The remedy, split so that every second part is a command."""
        return self.remedy.split("`")


def _how_to_start(command: str) -> str:
    return "Start the pool with `caraway up`." if settings.EMBEDDED else f"Start `caraway {command}`."


def _overdue(beat_started_at: float) -> Iterator[Finding]:
    """Report a late sweep, or else a late cycle: the sweep starts cycles, so it is the one to fix first."""

    def seconds_since_success(task: str) -> float:
        latest = Histogram.objects.filter(name=task).values_list("latest_at", flat=True)
        return time.time() - max([beat_started_at, *latest])

    since_sweep = seconds_since_success(tasks.sweep.name)
    if since_sweep > SWEEP_OVERDUE_SECONDS:
        yield Finding(
            f"The beat and a worker are alive, yet no sweep has succeeded for {since_sweep:.0f} seconds.",
            "Read the workers' log, and see that they and the beat have the same REDIS_URL.",
        )
        return
    since_cycle = seconds_since_success(tasks.negotiate.name)
    if since_cycle > knobs().number("NEGOTIATOR_INTERVAL") + CYCLE_OVERDUE_SECONDS:
        yield Finding(
            f"No negotiation cycle has succeeded for {since_cycle:.0f} seconds, "
            "so waiting jobs get no slots.",
            "Read the workers' log. If it shows no error, a cycle is stuck: restart them.",
        )


def processes() -> Iterator[Finding]:
    alive = list(vitals.alive())
    live_roles = {role for process in alive for role in process.roles}
    if vitals.WEB not in live_roles:
        yield Finding(
            "No web process is alive, so neither users nor agents can connect.", _how_to_start("web")
        )
    unserved = [queue for queue in QUEUES if queue not in live_roles]
    if unserved == list(QUEUES):
        yield Finding("No worker is alive, so waiting jobs get no slots.", _how_to_start("worker"))
    elif unserved:
        flags = " ".join(f"--queue {queue}" for queue in unserved)
        yield Finding(
            f"No worker is alive for these queues: {', '.join(unserved)}.", _how_to_start(f"worker {flags}")
        )
    if vitals.BEAT not in live_roles:
        yield Finding(
            "No beat is alive, so leases, deadlines and policy are not kept.", _how_to_start("beat")
        )
    elif not unserved:
        yield from _overdue(min(process.started_at for process in alive if vitals.BEAT in process.roles))
    if others := sorted({process.version for process in alive} - {__version__}):
        yield Finding(
            f"Some server processes run version {', '.join(others)}, and this one {__version__}.",
            "Restart them all.",
            serious=False,
        )
    if PoolState.load().listening_at > time.time() + vitals.EVERY_SECONDS:
        yield Finding("Another server's clock is ahead of this one's.", "Run NTP on every server.")


def broker() -> Iterator[Finding]:
    if not settings.EMBEDDED:
        try:
            with redis.Redis.from_url(
                settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2
            ) as client:
                client.ping()
        except redis.RedisError as error:
            remedy = f"{settings.HOME.how_to_start('REDIS_URL')} No job is lost."
            yield Finding(f"Redis does not answer: {error}", remedy)


def disks() -> Iterator[Finding]:
    spool = Path(settings.MEDIA_ROOT).absolute()
    free = shutil.disk_usage(next(path for path in (spool, *spool.parents) if path.exists())).free
    spare = free - knobs().number("RESERVED_SPOOL_MB") * 2**20
    if spare < _LOW_DISK_BYTES:
        yield Finding(
            f"The spool has {filesizeformat(max(spare, 0))} of room left.",
            "Clear its disk, or ask users to delete files on their Account pages.",
            serious=spare <= 0,
        )


def machines() -> Iterator[Finding]:
    names = Machine.objects.exclude_removed().order_by("name").values_list("name", flat=True)
    if not Machine.objects.present().exists():
        remedy = "Run `caraway add-machine NAME`, and on that machine the command that it prints."
        yield Finding("No machine is connected, so no job can run.", remedy, serious=False)
    refused = names.filter(connection="").exclude(join_error="")
    for error in sorted(set(refused.values_list("join_error", flat=True))):
        listed = first_few(list(refused.filter(join_error=error)), MACHINES_NAMED)
        yield Finding(f"Agents that are refused: {listed}.", f"For each, {error}", serious=False)
    disconnected = names.filter(connection="", mode=Machine.Mode.ON, join_error="")
    if silent := list(disconnected.exclude(lease_ends_at=None, lost=False)):
        remedy = "Start `caraway agent` there, or remove a machine that is gone for good, on its page."
        yield Finding(f"Out of touch: {first_few(silent, MACHINES_NAMED)}.", remedy, serious=False)
    faulty = Machine.objects.exclude_removed().filter(faults__isnull=False).only("name", "faults")
    set_aside = [machine for machine in faulty.order_by("name") if faults.confirmed(machine)]
    for machine in set_aside[:MACHINES_NAMED]:
        for fault in faults.confirmed(machine):
            remedy = "Fix that. The machine is tried again by itself."
            yield Finding(f"{machine.name} is {fault.summary}.", remedy, serious=False)
    if others := [machine.name for machine in set_aside[MACHINES_NAMED:]]:
        remedy = "The Machines page lists them first."
        yield Finding(f"Also set aside: {first_few(others, MACHINES_NAMED)}.", remedy, serious=False)
    if behind := list(names.exclude(connection="").exclude(version=__version__)):
        remedy = f"Drain each, install {__version__} and restart its agent."
        yield Finding(
            f"Agents of another version: {first_few(behind, MACHINES_NAMED)}.", remedy, serious=False
        )


def restored_copy() -> Iterator[Finding]:
    if reason := standby.reason():
        yield Finding(f"{reason} {standby.MEANING}", standby.REMEDY)


def of_running_pool() -> list[Finding]:
    return [*restored_copy(), *processes(), *broker(), *disks(), *machines()]
