"""Finds out whether a daemon answers, so that one that hangs does not hold up the mirror's one worker.

The worker gives a schedd little time for its first answer. A daemon that has failed is then tried on a thread
of its own, with the full time-out.
"""

from __future__ import annotations

import threading
import time
from functools import partial

from django.core.cache import cache

from caraway.errors import CarawayError
from scheduler import background
from scheduler.models import AttachedPool, Schedd
from scheduler.remote.attached import credentials
from scheduler.remote.htcondor import bindings_client
from scheduler.remote.htcondor.bindings_client import TIMEOUT_SECONDS, BindingsClient
from scheduler.remote.htcondor.foreign_ads import ForeignAd

MOST_AT_ONCE = 4  # each probe has a process and a connection to the database
SHORT_TIMEOUT_SECONDS = 5
_KEPT_SECONDS = 120
_limit = threading.Semaphore(MOST_AT_ONCE)


def totals_of(schedd: Schedd, client: BindingsClient, patient: bool = False) -> ForeignAd:
    """Ask the schedd for its totals. Call this before any request that may take long.

    A schedd that has lately been slow gets the full time-out, or a large one could never be read.
    """
    slow_key = f"mirror:slow:{schedd.id}"
    seconds = TIMEOUT_SECONDS if patient or cache.get(slow_key) else SHORT_TIMEOUT_SECONDS
    began = time.monotonic()
    totals = ForeignAd(client.call("summary", seconds, schedd=schedd.name))
    if time.monotonic() - began > SHORT_TIMEOUT_SECONDS / 2:
        cache.set(slow_key, True, timeout=_KEPT_SECONDS)
    return totals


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
                totals_of(schedd, client, patient=True)
            else:
                client.call("schedds")
        except CarawayError as error:
            message = str(error)
        finally:
            bindings_client.release_clients()
    cache.set(result_key, message, timeout=_KEPT_SECONDS)
