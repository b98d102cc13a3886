"""The mirrored jobs that open pages show.

A schedd cannot be asked which jobs were edited, so the mirror reads these in full at every poll.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress

from django.core.cache import cache

from scheduler.models.jobs import FIRST_MIRRORED_KEY, schedd_of_key

_WATCH_SECONDS = 15
_MOST_WATCHED = 500
_CACHE_KEY = "mirror:watched"


def watch(keys: Iterable[int]) -> None:
    """Keep these jobs fresh for a while. This pool's own always are, and cost nothing here."""
    mirrored = [key for key in keys if key >= FIRST_MIRRORED_KEY]
    if not mirrored:
        return
    with suppress(Exception):  # a page must still be served while Redis is down
        expiries = _expiries() | dict.fromkeys(mirrored, time.time() + _WATCH_SECONDS)
        latest = sorted(expiries.items(), key=lambda entry: entry[1])[-_MOST_WATCHED:]
        cache.set(_CACHE_KEY, dict(latest), timeout=_WATCH_SECONDS)


def of_schedd(schedd_id: int) -> list[int]:
    return [key for key in _expiries() if schedd_of_key(key) == schedd_id]


def _expiries() -> dict[int, float]:
    """When each job that is still watched stops being so."""
    return {key: until for key, until in cache.get(_CACHE_KEY, {}).items() if until > time.time()}
