"""A cache for functions of a user's text, which may be very long."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

LONG_TEXT = 4_000
_LONG_TEXTS_KEPT = 16


def text_cache(size: int) -> Callable[[F], F]:
    """As `lru_cache`, but it keeps only a few results whose first argument is long."""

    def decorate(function: F) -> F:
        of_short, of_long = lru_cache(size)(function), lru_cache(_LONG_TEXTS_KEPT)(function)

        @wraps(function)
        def cached(text: str, *others: Any) -> Any:
            return (of_long if len(text) > LONG_TEXT else of_short)(text, *others)

        return cast(F, cached)

    return decorate
