"""The limit on wrong passwords, counted in the cache for each address and for each name at an address."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import NamedTuple

from django.core.cache import cache
from django.core.cache.backends.base import BaseCache
from django.core.cache.backends.locmem import LocMemCache
from django.core.exceptions import ValidationError
from redis import RedisError

MAX_TRIES = 10
MAX_TRIES_FROM_AN_ADDRESS = 100
PAUSE_MINUTES = 5

_own_counts = LocMemCache("sign-in", {"OPTIONS": {"MAX_ENTRIES": 10_000}})
"""While Redis is down, each web process counts for itself, so that an admin can still sign in."""


class _Counter(NamedTuple):
    cache: BaseCache
    key: str

    def increment(self) -> int:
        while True:
            self.cache.add(self.key, 0, timeout=PAUSE_MINUTES * 60)
            with suppress(ValueError):  # the key expired between the two calls
                return self.cache.incr(self.key)


class Attempt(NamedTuple):
    by_address: _Counter
    by_name: _Counter

    def succeeded(self) -> None:
        """Forget the name's wrong passwords, and do not count this attempt against the address."""
        with suppress(RedisError, ValueError):
            self.by_name.cache.delete(self.by_name.key)
            self.by_address.cache.decr(self.by_address.key)


def _count_up_to(who: str, limit: int) -> _Counter:
    key = f"sign-in:{hashlib.sha256(who.encode()).hexdigest()}"
    counter = _Counter(cache, key)
    try:
        tries = counter.increment()
    except RedisError:
        counter = _Counter(_own_counts, key)
        tries = counter.increment()
    if tries > limit:
        raise ValidationError(
            f"There have been too many wrong passwords. Try again in {PAUSE_MINUTES} minutes."
        )
    return counter


def count_attempt(address: str, username: str | None) -> Attempt:
    """Count an attempt to sign in, or raise ValidationError if it is over a limit.

    Call it before checking the password, so that guesses sent together cannot slip through. A name is
    counted for each address apart, so that a stranger's guesses do not lock its user out.
    """
    by_address = _count_up_to(address, MAX_TRIES_FROM_AN_ADDRESS)
    by_name = _count_up_to(f"{address} {username}", MAX_TRIES)
    return Attempt(by_address, by_name)
