"""How many connections a pool may open to PostgreSQL: one for each thread that uses the database."""

from __future__ import annotations

from scheduler.maintenance import vitals
from scheduler.models import AttachedPool, Launch, Webhook
from scheduler.notifications import delivery
from scheduler.remote.attached import probes
from scheduler.remote.grid import reservations

OF_A_WEB_PROCESS = 70
_OF_ANY_OTHER_PROCESS = 3  # beside one for each of its roles: its heartbeat, its watchdog and its guard
# Each of these kinds of thread runs in one worker at a time
_FOR_GRID_JOBS = reservations.MOST_THREADS + 2  # with the one that starts them, and a sweep for strays
_FOR_MAIL = 1


def needed() -> int:
    """The most connections that the live processes may open, given the features that the pool has used."""
    count = sum(_of_process(process.roles) for process in vitals.alive()) + _FOR_MAIL
    if Launch.objects.exists():
        count += _FOR_GRID_JOBS
    if AttachedPool.objects.exists():
        count += probes.MOST_AT_ONCE
    return count + min(Webhook.objects.count(), delivery.MAX_CONCURRENT_WEBHOOKS)


def _of_process(roles: list[str]) -> int:
    return OF_A_WEB_PROCESS if vitals.WEB in roles else len(roles) + _OF_ANY_OTHER_PROCESS
