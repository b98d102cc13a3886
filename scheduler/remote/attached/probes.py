"""Finds out whether a daemon answers, so that one that hangs does not hold up the mirror's one worker.

The worker gives a schedd little time for routine calls. A daemon that has failed is then tried on a thread
of its own, with the full time-out.
"""

from __future__ import annotations

import threading
import time
from functools import partial
from typing import Any

from django.core.cache import cache

from caraway.errors import CarawayError
from scheduler import background
from scheduler.models import AttachedPool, Schedd
from scheduler.remote.attached import credentials
from scheduler.remote.htcondor import bindings_client
from scheduler.remote.htcondor.bindings_client import TIMEOUT_SECONDS, BindingsClient

MOST_AT_ONCE = 4  # each probe has a process and a connection to the database
SHORT_TIMEOUT_SECONDS = 5
_KEPT_SECONDS = 120
_limit = threading.Semaphore(MOST_AT_ONCE)


def _slow_key(schedd: Schedd) -> str:
    """A cache key that is set while the schedd is given its full time."""
    return f"mirror:slow:{schedd.id}"


def quick_call(
    schedd: Schedd, client: BindingsClient, name: str, seconds: float = TIMEOUT_SECONDS, /, **arguments: Any
) -> Any:
    """Make a call that a schedd usually answers at once, with a short time-out.

    One that has lately been slow, or has timed out and then answered a probe, gets the full `seconds`.
    Otherwise a large schedd could never be read.
    """
    if not cache.get(_slow_key(schedd)):
        seconds = SHORT_TIMEOUT_SECONDS
    began = time.monotonic()
    answer = client.call(name, seconds, schedd=schedd.name, **arguments)
    if time.monotonic() - began > SHORT_TIMEOUT_SECONDS / 2:
        cache.set(_slow_key(schedd), True, timeout=_KEPT_SECONDS)
    return answer


def result(pool: AttachedPool, daemon: AttachedPool | Schedd) -> str | None:
    """Start a probe of the pool's collector or of a schedd, or collect what the one under way has found.

    Returns its error, an empty string if the daemon answered, or None until it is done.
    """
    schedd = daemon if isinstance(daemon, Schedd) else None
    result_key = f"mirror:probe:{pool.id}:{daemon.id if schedd else ''}"
    begun_key = f"{result_key}:begun"
    if cache.add(begun_key, True, timeout=_KEPT_SECONDS):
        background.on_thread(result_key, partial(_probe, result_key, pool, schedd))
    error: str | None = cache.get(result_key)
    if error is not None:
        cache.delete_many([result_key, begun_key])
    return error


def _probe(result_key: str, pool: AttachedPool, schedd: Schedd | None) -> None:
    message = ""
    with _limit:
        try:
            client = credentials.client_of(pool)
            if schedd:
                client.call("summary", schedd=schedd.name)
                cache.set(_slow_key(schedd), True, timeout=_KEPT_SECONDS)
            else:
                client.call("schedds")
        except CarawayError as error:
            message = str(error)
        finally:
            bindings_client.release_clients()
    cache.set(result_key, message, timeout=_KEPT_SECONDS)
