"""The mirrored jobs that pages are showing."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress

from django.core.cache import cache

from scheduler.models.jobs import FIRST_MIRRORED_KEY, schedd_of_key

_WATCHED_FOR = 15  # seconds
_MOST_WATCHED = 500
_WATCHED = "mirror:watched"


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
    return [key for key in _watched_until() if schedd_of_key(key) == schedd_id]
