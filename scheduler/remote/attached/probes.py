"""A collector or schedd that has failed is tried on another thread, so that its time-outs delay no other."""

from __future__ import annotations

import threading
from functools import partial

from django.core.cache import cache

from caraway.errors import CarawayError
from scheduler import background
from scheduler.models import AttachedPool, Schedd
from scheduler.remote.attached import call_worker
from scheduler.remote.htcondor import bindings_client

_KEPT_SECONDS = 120
MOST_AT_ONCE = 4  # each probe has a process and a connection to the database
_processes = threading.Semaphore(MOST_AT_ONCE)


def outcome(pool: AttachedPool, source: AttachedPool | Schedd) -> str | None:
    """What a probe found wrong, which is empty if the source answered. None while one is under way."""
    schedd = source.name if isinstance(source, Schedd) else ""
    key = f"mirror:probe:{pool.id}:{source.id if schedd else ''}"
    if cache.add(f"{key}:begun", True, timeout=_KEPT_SECONDS):
        background.on_thread(key, partial(_probe, key, pool, schedd))
    found: str | None = cache.get(key)
    if found is not None:
        cache.delete_many([key, f"{key}:begun"])
    return found


def _probe(key: str, pool: AttachedPool, schedd: str) -> None:
    trouble = ""
    with _processes:
        try:
            way = call_worker.link_of(pool)
            if schedd:
                way.call("summary", schedd=schedd)
            else:
                way.call("schedds")
        except CarawayError as error:
            trouble = str(error)
        finally:
            bindings_client.put_back()
    cache.set(key, trouble, timeout=_KEPT_SECONDS)
