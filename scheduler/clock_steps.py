"""Keeps lengths of time true when a server's clock is set.

Records hold times of day, since users' expressions subtract them from `time()`. So each server process
compares the time of day with the steady clock. After a jump, the times from which something is still being
measured are moved by as much, before any other change. History, and the dates that users chose, stay.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import redis
from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.db.models import Case, F, Max, Q, QuerySet, Sum, When

from caraway import clock
from scheduler import db, models, signals
from scheduler.db import locks

log = logging.getLogger(__name__)

LEAST_STEP_SECONDS = 1.0
_PULSE_WAIT_SECONDS = 7.0  # two of leases.PULSE_SECONDS, and a little

_known_offset: float | None = None
"""The difference between the two clocks that the records agree with, as far as this process knows."""


def watch() -> None:
    """Check the clock at the start of each write. Server processes call this, and commands do not."""
    locks.first_as_writer = _apply_any_step


def catch_up() -> None:
    """Apply any step of the clock now, before times are read. No query is made unless there was one."""
    if _known_offset is not None and not _is_known(clock.offset()):
        with db.writing():
            pass


def ago(seconds: float, now: float | None = None) -> float:
    """The time of day before which a record of history is surely at least so old."""
    now = time.time() if now is None else now
    moment = now - seconds
    earliest = moment
    for step in models.ClockStep.objects.order_by("-id"):
        if step.at <= moment:
            break
        moment -= step.seconds
        earliest = min(earliest, moment)
    return earliest


def _is_known(offset: float) -> bool:
    return _known_offset is not None and abs(offset - _known_offset) < LEAST_STEP_SECONDS


def _apply_any_step() -> None:
    """Move the records if this host's clock has jumped, unless another process or host already has."""
    offset = clock.offset()
    if _is_known(offset):
        return
    already_moved = models.ClockStep.objects.aggregate(sum=Sum("seconds"))["sum"] or 0
    host = models.HostClock.objects.filter(boot_id=clock.boot_id()).first()
    if host is None:
        models.HostClock.objects.create(
            boot_id=clock.boot_id(), offset=offset, first_offset=offset - already_moved
        )
    elif abs(offset - host.offset) >= LEAST_STEP_SECONDS:
        models.HostClock.objects.filter(id=host.id).update(offset=offset)
        _move_records(offset - host.first_offset - already_moved)
    transaction.on_commit(partial(_remember_offset, offset))


def _remember_offset(offset: float) -> None:
    global _known_offset
    _known_offset = offset


def follow_reboot() -> None:
    """Move the records if the clock was set back across a reboot. A web process calls this as it starts.

    The steady clock restarts at a reboot, so the sign is that the last pulse (see `leases.pulse`) is in
    the future. If pulses go on, they come from another host whose clock differs, and nothing moves.
    """
    with db.writing():
        last_pulse = models.PoolState.load().listening_at
    if last_pulse < time.time() + LEAST_STEP_SECONDS:
        return
    if db.on_postgresql():
        time.sleep(_PULSE_WAIT_SECONDS)
    with db.writing():
        seconds = time.time() - last_pulse
        if seconds <= -LEAST_STEP_SECONDS and models.PoolState.load().listening_at == last_pulse:
            _move_records(seconds)
            this_host = models.HostClock.objects.filter(boot_id=clock.boot_id())
            this_host.update(first_offset=F("first_offset") - seconds)


def _move_records(seconds: float) -> None:
    if abs(seconds) < LEAST_STEP_SECONDS:
        return
    for rows, columns in _measured_from(seconds):
        changes: dict[str, Any] = {column: _moved(column, seconds) for column in columns}
        if rows.model is models.Job:
            changes["version"] = F("version") + 1  # so that no verdict made by the old clock is committed
        rows.update(**changes)
    for key, faults in models.Machine.objects.filter(faults__isnull=False).values_list("id", "faults"):
        later = [fault | {name: fault[name] + seconds for name in _IN_A_FAULT} for fault in faults or ()]
        models.Machine.objects.filter(id=key).update(faults=later)
    models.ClockStep.objects.create(at=time.time(), seconds=seconds)
    transaction.on_commit(partial(_clear_cache, seconds))
    signals.announce(signals.JOBS, signals.MACHINES)


def _moved(column: str, seconds: float) -> Case:
    """A column's time moved by so much, unless it is zero, which stands for never."""
    return Case(When(**{f"{column}__gt": 0}, then=F(column) + seconds), default=F(column))


def _measured_from(seconds: float) -> Iterator[tuple[QuerySet[Any], tuple[str, ...]]]:
    """The rows, and their columns, from which a length of time is yet to be taken."""
    jobs = models.Job.objects.own().filter(left_at=None)
    yield jobs, ("queued_at", "entered_state_at", "first_started_at", "started_at", "completed_at")
    # Also the runs that usage has yet to count, or would count again
    counted_at = models.UsagePeriod.objects.aggregate(latest=Max("counted_at"))["latest"] or 0
    since = min(counted_at, models.PoolState.load().accounted_at) + min(seconds, 0)
    recent = models.Run.objects.filter(ended_at__gt=since).values("job")
    runs = models.Run.objects.filter(Q(job__in=jobs.values("id")) | Q(job__in=recent))
    yield runs, ("created_at", "started_at", "ended_at", "checked_at")
    yield models.UsagePeriod.objects.filter(counted_at__gte=counted_at + min(seconds, 0)), ("counted_at",)
    yield models.Submission.objects.filter(finished_at=None), ("created_at",)
    yield models.Cluster.objects.filter(published=False), ("created_at",)
    nodes = models.Node.objects.filter(dag__ended_at=None)
    yield nodes, ("not_before", "began_at", "started_at", "ended_at")
    yield models.Dag.objects.filter(ended_at=None), ("created_at", "due_at", "postponed_until")
    launches = models.Launch.objects.filter(ended_at=None)
    yield launches, ("created_at", "tried_at", "look_at", "unreachable_since", "missing_since")
    yield models.Notification.objects.filter(due_at__isnull=False), ("created_at", "due_at")
    yield models.InteractiveRun.objects.all(), ("used_at", "warned_of_idling_at")
    yield models.Upload.objects.filter(submission=None), ("created_at",)
    for model, columns in _IN_EVERY_ROW.items():
        yield model._default_manager.all(), columns


_IN_A_FAULT = ("since", "failed_at", "retry_at")
_IN_EVERY_ROW: dict[Any, tuple[str, ...]] = {
    models.PoolState: ("listening_at", "accounted_at"),
    models.Machine: ("last_contact", "renewed_at", "lease_ends_at", "in_doubt_since"),
    models.Slot: ("resized_at",),
    models.AutoCluster: ("handover_until", "no_prefetch_until"),
    models.Submitter: ("accounted_at",),
    models.Drain: ("at",),
    models.Token: ("expires_at",),
    models.AgentRequest: ("expires_at",),
    models.Watch: ("failing_since", "not_before"),
    models.AttachedPool: ("heard_at",),
    models.Schedd: ("heard_at",),
    models.RemoteCall: ("expires_at",),
    models.ServerProcess: ("started_at", "seen_at"),
    models.Histogram: ("latest_at",),
}


def _clear_cache(seconds: float) -> None:
    """Empty the cache, whose entries pace periodic work and expire by the time of day."""
    direction = "forward" if seconds > 0 else "back"
    log.warning(
        "The clock was set %s by %.0f s. That counts against no job, lease or user.", direction, abs(seconds)
    )
    if settings.EMBEDDED:
        cache.clear()
        return
    # Clearing would empty the broker too. A Redis that is away comes back empty
    with suppress(redis.RedisError), redis.Redis.from_url(settings.REDIS_URL, socket_timeout=5) as client:
        for key in client.scan_iter(cache.make_key("*")):
            client.delete(key)
