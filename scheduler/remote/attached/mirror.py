"""The mirror's task. Each thing that it reads has its own pace: slower if it is costly, or failing."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from django.core.cache import cache

from caraway.errors import CarawayError
from scheduler import db, signals
from scheduler.models import AttachedPool, RemoteCall, Schedd
from scheduler.remote.attached import call_worker, health, probes
from scheduler.remote.attached import collector as census
from scheduler.remote.attached.schedd_poll import Memory, Pass
from scheduler.remote.backends.base import TransientError, pause_after
from scheduler.remote.htcondor.bindings_client import close_spent

log = logging.getLogger(__name__)

PASS_SECONDS, CENSUS_SECONDS, ACCOUNTING_SECONDS, SLOW_SECONDS = 1.0, 2.0, 5.0, 60.0
LONGEST_PAUSE = 30
_NOTED_EVERY = 15  # seconds between two writes of when something was last heard from
_RESTING = "mirror:resting"


@dataclass
class _Pace:
    due_at: float = 0
    failures: int = 0
    trouble: str = ""
    memory: Memory = field(default_factory=Memory)


def is_due() -> bool:
    """Asks nothing of the database."""
    return not cache.get(_RESTING)


def hurry(pool: AttachedPool | None = None) -> None:
    """An admin has changed the pools, so what failed may now work."""
    if pool:  # a schedd that was forgotten may come back under any free id
        parts = ["collector", "priorities", "limits", *range(1, census.MOST_SCHEDDS + 1)]
        cache.delete_many([f"mirror:{pool.id}:{part}" for part in parts])
    cache.delete(_RESTING)
    health.publish()
    signals.wake(signals.MIRROR)


def take() -> None:
    with db.one_at_a_time("mirror"):
        pools = list(AttachedPool.objects.all())
        soonest = min((_turn_of(pool) for pool in pools), default=None)
        health.publish()
        close_spent(every=not pools)
    if soonest is None:
        cache.set(_RESTING, True, timeout=None)  # until `hurry`
        return
    rest = max(soonest - time.time(), 0)
    cache.set(_RESTING, True, timeout=rest + 5)
    signals.wake_in(signals.MIRROR, rest)
    abandoned = RemoteCall.objects.filter(expires_at__lt=time.time() - 10 * SLOW_SECONDS)
    if abandoned.exists():
        with db.writing():
            abandoned.delete()


def _turn_of(pool: AttachedPool) -> float:
    """When its next is due."""

    def read_collector(_: Memory) -> None:
        link = call_worker.link_of(pool)
        census.read_schedds(pool, link)
        if pool.mirrored:
            census.read_slots(pool, link)

    def make_pass(schedd: Schedd, memory: Memory) -> None:
        Pass(schedd, call_worker.link_of(pool), memory).make()

    seconds = CENSUS_SECONDS if pool.mirrored else SLOW_SECONDS
    due = [(collector := _paced(pool, "collector", seconds, read_collector, pool)).due_at]
    if pool.mirrored:
        for schedd in pool.schedds.all():
            due.append(_paced(pool, schedd.id, PASS_SECONDS, partial(make_pass, schedd), schedd).due_at)
    if pool.mirrored and not collector.trouble:
        _paced(
            pool,
            "priorities",
            ACCOUNTING_SECONDS,
            lambda _: census.read_priorities(pool, call_worker.link_of(pool)),
        )
        _paced(pool, "limits", SLOW_SECONDS, lambda _: census.read_limits(pool, call_worker.link_of(pool)))
    return min(due)


def _paced(
    pool: AttachedPool,
    part: str | int,
    seconds: float,
    read: Callable[[Memory], None],
    source: AttachedPool | Schedd | None = None,
) -> _Pace:
    call_worker.answer_calls()  # someone is waiting for these
    key = f"mirror:{pool.id}:{part}"
    pace: _Pace = cache.get(key) or _Pace()
    if (began := time.time()) < pace.due_at:
        return pace
    trouble = probes.outcome(pool, source) if source and pace.failures else ""
    if trouble is None:
        return replace(pace, due_at=began + PASS_SECONDS)
    try:
        if trouble:
            raise TransientError(trouble)
        read(pace.memory)
    except Exception as error:  # one pool's trouble must not stop the others
        if not isinstance(error, CarawayError):
            log.exception("Cannot mirror %s", pool)
        elif str(error) != pace.trouble:
            log.warning("Cannot mirror %s: %s", pool, error)
        pace.trouble = str(error) if isinstance(error, CarawayError) else "Caraway met a fault: see its log."
        pace.failures += 1
        pace.due_at = time.time() + pause_after(pace.failures, LONGEST_PAUSE)
    else:
        took = time.time() - began
        # A schedd's passes keep their pace, or a burst of changes would be followed by a long blind spell
        rest = (
            max(seconds - took, min(took, seconds)) if isinstance(source, Schedd) else max(seconds, 10 * took)
        )
        pace.failures, pace.trouble, pace.due_at = 0, "", time.time() + min(rest, max(seconds, _NOTED_EVERY))
    cache.set(key, pace, timeout=3600)
    if source:
        _note(source, pace.trouble)
    return pace


def _note(source: AttachedPool | Schedd, trouble: str) -> None:
    now, changed = time.time(), trouble != source.trouble
    if changed or (not trouble and now > (source.heard_at or 0) + _NOTED_EVERY):
        source.trouble, source.heard_at = trouble, source.heard_at if trouble else now
        with db.writing():
            type(source).objects.filter(id=source.id).update(trouble=trouble, heard_at=source.heard_at)
        health.publish()
        if changed:
            signals.announce(signals.JOBS, signals.MACHINES)
