"""When each pool was last heard from. It is kept in the cache, so that pages know it without a query."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NamedTuple

from django.core.cache import cache

from scheduler.models import AttachedPool
from scheduler.models.attached import ALL_POOLS

STALE_AFTER = 45  # seconds
_SOURCES = "mirror:sources"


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
    """What cannot be heard of that pool, or of all."""
    return _fewest([it for it in sources() if name in (ALL_POOLS, it.pool) and it.is_stale])


def failing(among: list[Source]) -> list[Source]:
    """Mirrored or not, and without those that have yet to be tried."""
    silent = (it for it in among if it.trouble or (it.heard_at and it.is_stale))
    return _fewest([it for it in silent if it.mirrored or not it.schedd])


def _fewest(found: list[Source]) -> list[Source]:
    """A silent collector stands for its schedds."""
    whole = {it.pool for it in found if not it.schedd}
    return [it for it in found if not it.schedd or it.pool not in whole]


def mirrored_names() -> list[str]:
    return [source.pool for source in sources() if source.mirrored and not source.schedd]
