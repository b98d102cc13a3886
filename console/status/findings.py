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
from scheduler import tasks
from scheduler.config import knobs
from scheduler.execution import faults
from scheduler.maintenance import standby, vitals
from scheduler.models import Histogram, Machine, PoolState

ROLES = (vitals.WEB, vitals.BEAT, *QUEUES)
SWEEP_OVERDUE_SECONDS = 60
CYCLE_OVERDUE_SECONDS = 60  # past NEGOTIATOR_INTERVAL
_LITTLE_ROOM = 1 << 30
_NAMED = 5


@dataclass(frozen=True)
class Finding:
    trouble: str
    remedy: str
    grave: bool = True
    """Otherwise the pool still does its work."""

    @property
    def pieces(self) -> list[str]:
        """Of the remedy. Every other one is a command."""
        return self.remedy.split("`")


def _start(command: str) -> str:
    return "Start the pool with `caraway up`." if settings.EMBEDDED else f"Start `caraway {command}`."


def _overdue(began: float) -> Iterator[Finding]:
    """The sweep starts negotiation, so while it fails that is the one thing to fix."""

    def since_success(task: str) -> float:
        latest = Histogram.objects.filter(name=task).values_list("latest_at", flat=True)
        return time.time() - max([began, *latest])

    between_cycles = knobs().number("NEGOTIATOR_INTERVAL")
    if (since := since_success(tasks.sweep.name)) > SWEEP_OVERDUE_SECONDS:
        yield Finding(
            f"The beat and a worker are alive, yet no sweep has succeeded for {since:.0f} seconds.",
            "Read the workers' log, and see that they and the beat have the same REDIS_URL.",
        )
    elif (since := since_success(tasks.negotiate.name)) > between_cycles + CYCLE_OVERDUE_SECONDS:
        yield Finding(
            f"No negotiation cycle has succeeded for {since:.0f} seconds, so waiting jobs get no slots.",
            "Read the workers' log. If it shows no error, a cycle is stuck: restart them.",
        )


def processes() -> Iterator[Finding]:
    alive = list(vitals.alive())
    filled = {role for process in alive for role in process.roles}
    if vitals.WEB not in filled:
        yield Finding("No web process is alive, so neither users nor agents can connect.", _start("web"))
    if (unserved := [queue for queue in QUEUES if queue not in filled]) == list(QUEUES):
        yield Finding("No worker is alive, so waiting jobs get no slots.", _start("worker"))
    elif unserved:
        flags = " ".join(f"--queue {queue}" for queue in unserved)
        yield Finding(
            f"No worker is alive for these queues: {', '.join(unserved)}.", _start(f"worker {flags}")
        )
    if vitals.BEAT not in filled:
        yield Finding("No beat is alive, so leases, deadlines and policy are not kept.", _start("beat"))
    elif not unserved:
        yield from _overdue(min(process.started_at for process in alive if vitals.BEAT in process.roles))
    if others := sorted({process.version for process in alive} - {__version__}):
        yield Finding(
            f"Some server processes run version {', '.join(others)}, and this one {__version__}.",
            "Restart them all.",
            grave=False,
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
    if (spare := free - knobs().number("RESERVED_SPOOL_MB") * 2**20) < _LITTLE_ROOM:
        yield Finding(
            f"The spool has {filesizeformat(max(spare, 0))} of room left.",
            "Clear its disk, or ask users to delete files on their Account pages.",
            grave=spare <= 0,
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def machines() -> Iterator[Finding]:
    names = Machine.objects.order_by("name").values_list("name", flat=True)
    if not Machine.objects.present().exists():
        remedy = "Run `caraway add-machine NAME`, and on that machine the command that it prints."
        yield Finding("No machine is connected, so no job can run.", remedy, grave=False)
    if silent := list(
        names.filter(connection="", mode=Machine.Mode.ON).exclude(lease_ends_at=None, lost=False)
    ):
        remedy = "Start `caraway agent` there, or turn off a machine that is gone for good."
        yield Finding(f"Out of touch: {_some(silent)}.", remedy, grave=False)
    for machine in Machine.objects.filter(faults__isnull=False).order_by("name")[:_NAMED]:
        for fault in faults.confirmed(machine):
            remedy = "Fix that. The machine is tried again by itself."
            yield Finding(f"{machine.name} is {fault.summary}.", remedy, grave=False)
    if behind := list(names.exclude(connection="").exclude(version=__version__)):
        remedy = f"Drain each, install {__version__} and restart its agent."
        yield Finding(f"Agents of another version: {_some(behind)}.", remedy, grave=False)


def restored_copy() -> Iterator[Finding]:
    if reason := standby.reason():
        yield Finding(f"{reason} {standby.MEANING}", standby.REMEDY)


def of_running_pool() -> list[Finding]:
    return [*restored_copy(), *processes(), *broker(), *disks(), *machines()]
