"""Tries a daemon that has failed on a thread of its own, so that its time-outs delay no other's polls."""

from __future__ import annotations

import threading
from functools import partial

from django.core.cache import cache

from caraway.errors import CarawayError
from scheduler import background
from scheduler.models import AttachedPool, Schedd
from scheduler.remote.attached import credentials
from scheduler.remote.htcondor import bindings_client

MOST_AT_ONCE = 4  # each probe has a process and a connection to the database
_KEPT_SECONDS = 120
_limit = threading.Semaphore(MOST_AT_ONCE)


def result(pool: AttachedPool, daemon: AttachedPool | Schedd) -> str | None:
    """Start a probe of the pool's collector or of a schedd, or collect what the one under way has found.

    Returns its error, an empty string if the daemon answered, or None until it is done.
    """
    schedd = daemon.name if isinstance(daemon, Schedd) else ""
    result_key = f"mirror:probe:{pool.id}:{daemon.id if schedd else ''}"
    begun_key = f"{result_key}:begun"
    if cache.add(begun_key, True, timeout=_KEPT_SECONDS):
        background.on_thread(result_key, partial(_probe, result_key, pool, schedd))
    error: str | None = cache.get(result_key)
    if error is not None:
        cache.delete_many([result_key, begun_key])
    return error


def _probe(result_key: str, pool: AttachedPool, schedd: str) -> None:
    message = ""
    with _limit:
        try:
            client = credentials.client_of(pool)
            if schedd:
                client.call("summary", schedd=schedd)
            else:
                client.call("schedds")
        except CarawayError as error:
            message = str(error)
        finally:
            bindings_client.release_clients()
    cache.set(result_key, message, timeout=_KEPT_SECONDS)
