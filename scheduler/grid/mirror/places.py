"""Which pool a record belongs to, as filters; and what pages need to know of the pools without a query."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from django.core.cache import cache
from django.db.models import F, Q
from django.db.models.lookups import LessThan, Range

from scheduler import database
from scheduler.grid import pools
from scheduler.models import AttachedPool
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, FIRST_MIRRORED_KEY, job_key

OWN, ALL = "own", "all"
STALE_AFTER = 45  # seconds
_WATCHED_FOR = 15
_MOST_WATCHED = 500
_SOURCES, _WATCHED = "mirror:sources", "mirror:watched"


def keys_of(schedd_id: int) -> tuple[int, int]:
    """The first and the last that its jobs can have."""
    return job_key(schedd_id * CLUSTERS_PER_SCHEDD, 0), job_key((schedd_id + 1) * CLUSTERS_PER_SCHEDD, 0) - 1


def schedd_of(key: int) -> int:
    return key // FIRST_MIRRORED_KEY


def chosen(name: str) -> AttachedPool | None:
    """For what shows one pool at a time, and this one unless told otherwise."""
    return None if name in ("", OWN, ALL) else pools.named(name)


def jobs_in(name: str, by_index: bool = True) -> Q:
    """Without `by_index`, it cannot draw a query away from an index that is not in the order of ids."""
    if name == ALL:
        return Q()
    key = F("id") if by_index else database.unindexed("id")
    if not (pool := chosen(name)):
        return Q(database.Loose(LessThan(key, FIRST_MIRRORED_KEY)))
    blocks = (Q(database.Loose(Range(key, keys_of(it)))) for it in pool.schedds.values_list("id", flat=True))
    return Q(Q(id__in=[]), *blocks, _connector=Q.OR)


def rows_in(name: str) -> Q:
    """For a model that has a `pool`."""
    return Q() if name == ALL else Q(pool=chosen(name))


class Source(NamedTuple):
    """A pool's collector, or one of its schedds."""

    pool: str
    schedd: str
    mirrored: bool
    heard_at: float | None
    trouble: str

    @property
    def is_stale(self) -> bool:
        return self.mirrored and (bool(self.trouble) or time.time() - (self.heard_at or 0) > STALE_AFTER)


def read_sources() -> list[Source]:
    found = []
    for pool in AttachedPool.objects.only("name", "mirrored", "heard_at", "trouble").prefetch_related(
        "schedds"
    ):
        found.append(Source(pool.name, "", pool.mirrored, pool.heard_at, pool.trouble))
        found += [
            Source(pool.name, it.name, pool.mirrored, it.heard_at, it.trouble) for it in pool.schedds.all()
        ]
    return found


def publish() -> None:
    cache.set(_SOURCES, read_sources(), timeout=None)


def sources() -> list[Source]:
    """As the mirror's last turn left them."""
    with suppress(Exception):  # pages outlast Redis
        return list(cache.get(_SOURCES, []))
    return []


def stale(name: str) -> list[Source]:
    """What cannot be heard of that pool, or of all. A silent collector stands for its schedds."""
    found = [it for it in sources() if name in (ALL, it.pool) and it.is_stale]
    whole = {it.pool for it in found if not it.schedd}
    return [it for it in found if not it.schedd or it.pool not in whole]


def mirrored_names() -> list[str]:
    return [source.pool for source in sources() if source.mirrored and not source.schedd]


def watch(keys: Iterable[int]) -> None:
    """A page shows these jobs. An edit leaves no trace to ask a schedd for, so every pass reads them."""
    if mirrored := [key for key in keys if key >= FIRST_MIRRORED_KEY]:
        with suppress(Exception):
            until = _watched_until() | dict.fromkeys(mirrored, time.time() + _WATCHED_FOR)
            latest = sorted(until.items(), key=lambda entry: entry[1])[-_MOST_WATCHED:]
            cache.set(_WATCHED, dict(latest), timeout=_WATCHED_FOR)


def _watched_until() -> dict[int, float]:
    return {key: until for key, until in cache.get(_WATCHED, {}).items() if until > time.time()}


def watched(schedd_id: int) -> list[int]:
    return [key for key in _watched_until() if schedd_of(key) == schedd_id]
