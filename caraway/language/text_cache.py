"""A cache for functions of a user's text, which may be very long."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

LONG_TEXT = 4_000
_LONG_TEXTS_KEPT = 16


def text_cache(size: int) -> Callable[[F], F]:
    """Like `lru_cache`, but with a separate small cache for calls whose first argument is long."""

    def decorate(function: F) -> F:
        short_cache = lru_cache(size)(function)
        long_cache = lru_cache(_LONG_TEXTS_KEPT)(function)

        @wraps(function)
        def cached(text: str, *others: Any) -> Any:
            cache = long_cache if len(text) > LONG_TEXT else short_cache
            return cache(text, *others)

        return cast(F, cached)

    return decorate
