"""Threads for calls to other parties, so that a slow party holds up no worker."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Hashable

from django.db import connection

log = logging.getLogger(__name__)

Start = Callable[[Hashable, Callable[[], object]], None]
"""`inline` or `on_thread`: starts a piece of work, under a key that names it."""

_lock = threading.Lock()
_next_work: dict[Hashable, Callable[[], object] | None] = {}  # has a key for each thread that is running


def inline(key: Hashable, work: Callable[[], object]) -> None:
    """Do the work before returning."""
    work()


def on_thread(key: Hashable, work: Callable[[], object]) -> None:
    """Do the work on a thread. If one is running under this key, it does the latest such work next."""
    if connection.in_atomic_block:  # another thread could not see this transaction's changes
        work()
        return
    with _lock:
        if key in _next_work:
            _next_work[key] = work
            return
        threading.Thread(target=_run, args=(key, work), name="background", daemon=True).start()
        _next_work[key] = None


def _run(key: Hashable, work: Callable[[], object] | None) -> None:
    while work:
        try:
            work()
        except Exception:
            log.exception("Background work failed: %s", key)
        connection.close()
        with _lock:
            work = _next_work.pop(key)
            if work:
                _next_work[key] = None
