"""Whether each attached pool's daemons answer. A copy is kept in the cache, so pages need no query for it."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NamedTuple

from django.core.cache import cache

from scheduler.models import AttachedPool
from scheduler.models.attached import ALL_POOLS

STALE_SECONDS = 45
_CACHE_KEY = "mirror:daemons"


class Daemon(NamedTuple):
    """A pool's collector, or one of its schedds."""

    pool: str
    schedd: str
    """Empty for the collector."""
    mirrored: bool
    heard_at: float | None
    trouble: str
    """Why the last poll failed, if it did."""
    schedd_id: int | None = None

    @property
    def is_stale(self) -> bool:
        is_silent = time.time() - (self.heard_at or 0) > STALE_SECONDS
        return self.mirrored and (bool(self.trouble) or is_silent)


def read_daemons() -> list[Daemon]:
    """From the database: each collector, followed by its schedds."""
    pools = AttachedPool.objects.only("name", "mirrored", "heard_at", "trouble").prefetch_related("schedds")
    daemons = []
    for pool in pools:
        daemons.append(Daemon(pool.name, "", pool.mirrored, pool.heard_at, pool.trouble))
        for schedd in pool.schedds.all():
            daemon = Daemon(pool.name, schedd.name, pool.mirrored, schedd.heard_at, schedd.trouble, schedd.id)
            daemons.append(daemon)
    return daemons


def refresh_cache() -> None:
    cache.set(_CACHE_KEY, read_daemons(), timeout=None)


def cached_daemons() -> list[Daemon]:
    """As the mirror's last poll left them."""
    with suppress(Exception):  # a page must still be served while Redis is down
        return list(cache.get(_CACHE_KEY, []))
    return []


def mirrored_names() -> list[str]:
    return [daemon.pool for daemon in cached_daemons() if daemon.mirrored and not daemon.schedd]


def stale(pool_name: str) -> list[Daemon]:
    """The daemons of that pool, or of `all`, whose data may be out of date."""
    of_pool = [daemon for daemon in cached_daemons() if pool_name in (ALL_POOLS, daemon.pool)]
    return _without_implied([daemon for daemon in of_pool if daemon.is_stale])


def stale_schedd_ids() -> set[int]:
    return {daemon.schedd_id for daemon in cached_daemons() if daemon.schedd_id and daemon.is_stale}


def failing() -> list[Daemon]:
    """The daemons that have failed or fallen silent, from the database. One not yet polled is not counted."""
    polled = [daemon for daemon in read_daemons() if daemon.mirrored or not daemon.schedd]
    silent = [daemon for daemon in polled if daemon.trouble or (daemon.heard_at and daemon.is_stale)]
    return _without_implied(silent)


def _without_implied(daemons: list[Daemon]) -> list[Daemon]:
    """Leave out each schedd whose collector is listed."""
    whole_pools = {daemon.pool for daemon in daemons if not daemon.schedd}
    return [daemon for daemon in daemons if not daemon.schedd or daemon.pool not in whole_pools]
