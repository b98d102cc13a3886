"""The mirror's task: polls each part of each attached pool when it is due.

The parts are the collector, each schedd, the priorities and the limits. Each has its own schedule, which
slows down while the part is costly to read, or failing.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from django.core.cache import cache

from caraway.errors import CarawayError
from scheduler import db, signals
from scheduler.models import AttachedPool, Schedd
from scheduler.remote.attached import call_worker, collector, credentials, health, probes
from scheduler.remote.attached.schedd_poll import Progress, ScheddPoll
from scheduler.remote.errors import TransientError, backoff_seconds
from scheduler.remote.htcondor.bindings_client import close_idle_clients

log = logging.getLogger(__name__)

LOCK = "mirror"
"""Held during a poll. Whoever changes or deletes an attached pool takes it too."""

# Seconds between two reads of each part
SCHEDD_SECONDS = 1.0
COLLECTOR_SECONDS = 2.0
PRIORITIES_SECONDS = 5.0
SLOW_SECONDS = 60.0  # for the limits, and for the collector of a pool that is not mirrored

_LONGEST_BACKOFF = 30
_HEARD_AT_SECONDS = 15  # between two writes of when a daemon last answered
_SLEEPING = "mirror:resting"  # a cache key that is set while nothing is due


@dataclass
class _Schedule:
    """When one part is next read. It is kept in the cache, and losing it costs only an early read."""

    due_at: float = 0
    failures: int = 0
    error: str = ""
    progress: Progress = field(default_factory=Progress)
    """Used only for a schedd."""


def schedule_key(pool: AttachedPool, part: str | int) -> str:
    """The cache key of a part's schedule. A schedd's part is its id."""
    return f"mirror:schedule:{pool.id}:{part}"


def is_due() -> bool:
    """Whether `poll` has anything to do. It makes no query."""
    return not cache.get(_SLEEPING)


def poll_soon(changed: AttachedPool | None = None) -> None:
    """Call this when an admin has added, changed or deleted a pool. A changed one is read afresh."""
    if changed:
        schedd_ids = range(1, collector.MOST_SCHEDDS + 1)  # a forgotten schedd may return under any free id
        parts: list[str | int] = ["collector", "priorities", "limits", *schedd_ids]
        cache.delete_many([schedule_key(changed, part) for part in parts])
    cache.delete(_SLEEPING)
    health.refresh_cache()
    signals.wake(signals.MIRROR)


def poll() -> None:
    """Read all that is due, and arrange to be woken when more is."""
    with db.one_at_a_time(LOCK):
        pools = list(AttachedPool.objects.all())
        due_times = [_poll_pool(pool) for pool in pools]
        health.refresh_cache()
        close_idle_clients(every=not pools)
    if not pools:
        cache.set(_SLEEPING, True, timeout=None)  # until `poll_soon`
        return
    seconds = max(min(due_times) - time.time(), 0)
    cache.set(_SLEEPING, True, timeout=seconds + 5)  # if the wake-up is lost, the sweep sends another
    signals.wake_in(signals.MIRROR, seconds)
    call_worker.delete_abandoned_calls()


def _poll_pool(pool: AttachedPool) -> float:
    """Read the pool's parts that are due, and return when the next one is."""

    def read_collector(_: Progress) -> None:
        client = credentials.client_of(pool)
        collector.read_schedds(pool, client)
        if pool.mirrored:
            collector.read_slots(pool, client)

    def read_schedd(schedd: Schedd, progress: Progress) -> None:
        ScheddPoll(schedd, credentials.client_of(pool), progress).run()

    def read_priorities(_: Progress) -> None:
        collector.read_priorities(pool, credentials.client_of(pool))

    def read_limits(_: Progress) -> None:
        collector.read_limits(pool, credentials.client_of(pool))

    if not pool.mirrored:
        return _read_if_due(pool, "collector", SLOW_SECONDS, read_collector, pool).due_at
    of_collector = _read_if_due(pool, "collector", COLLECTOR_SECONDS, read_collector, pool)
    due_at = of_collector.due_at
    for schedd in pool.schedds.all():
        of_schedd = _read_if_due(pool, schedd.id, SCHEDD_SECONDS, partial(read_schedd, schedd), schedd)
        due_at = min(due_at, of_schedd.due_at)
    if not of_collector.error:
        _read_if_due(pool, "priorities", PRIORITIES_SECONDS, read_priorities)
        _read_if_due(pool, "limits", SLOW_SECONDS, read_limits)
    return due_at


def _read_if_due(
    pool: AttachedPool,
    part: str | int,
    interval: float,
    read: Callable[[Progress], None],
    daemon: AttachedPool | Schedd | None = None,
) -> _Schedule:
    """Read one part if it is due, and return its schedule. A failure is recorded, and never raised.

    `daemon` is the row that shows whether the part answers. After a failure, it must first answer a probe.
    """
    call_worker.answer_calls()  # users are waiting for these, so they go before each read
    schedule: _Schedule = cache.get(schedule_key(pool, part)) or _Schedule()
    began = time.time()
    if began < schedule.due_at:
        return schedule
    probe_error = probes.result(pool, daemon) if daemon and schedule.failures else ""
    if probe_error is None:
        return replace(schedule, due_at=began + SCHEDD_SECONDS)
    try:
        if probe_error:
            raise TransientError(probe_error)
        read(schedule.progress)
    except CarawayError as error:
        if str(error) != schedule.error:
            log.warning("Cannot mirror %s: %s", pool, error)
        _back_off(schedule, str(error))
    except Exception:  # a fault with one pool must not stop the others
        log.exception("Cannot mirror %s", pool)
        _back_off(schedule, "Caraway met a fault: see its log.")
    else:
        schedule.failures = 0
        schedule.error = ""
        schedule.due_at = time.time() + _pause(interval, time.time() - began, isinstance(daemon, Schedd))
    cache.set(schedule_key(pool, part), schedule, timeout=3600)
    if daemon:
        _record_health(daemon, schedule.error)
    return schedule


def _back_off(schedule: _Schedule, error: str) -> None:
    schedule.error = error
    schedule.failures += 1
    schedule.due_at = time.time() + backoff_seconds(schedule.failures, _LONGEST_BACKOFF)


def _pause(interval: float, took: float, is_schedd: bool) -> float:
    """Seconds to wait after a read that took so long."""
    if is_schedd:  # never above the interval, or a burst of changes would be followed by a long blind spell
        return max(interval - took, min(took, interval))
    return max(interval, min(10 * took, _HEARD_AT_SECONDS))


def _record_health(daemon: AttachedPool | Schedd, error: str) -> None:
    """Save a change of error at once, and the time of an answer only now and then."""
    now = time.time()
    error_changed = error != daemon.trouble
    heard_at_is_old = not error and now > (daemon.heard_at or 0) + _HEARD_AT_SECONDS
    if not (error_changed or heard_at_is_old):
        return
    daemon.trouble = error
    if not error:
        daemon.heard_at = now
    with db.writing():
        type(daemon).objects.filter(id=daemon.id).update(trouble=error, heard_at=daemon.heard_at)
    health.refresh_cache()
    if error_changed:
        signals.announce(signals.JOBS, signals.MACHINES)
