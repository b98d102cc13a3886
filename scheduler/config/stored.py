"""The settings as they stand in the database."""

from __future__ import annotations

from functools import lru_cache

from scheduler.compiled_queries.pool import all_settings
from scheduler.config.values import Knobs


def stored_settings() -> dict[str, str]:
    """Each setting as it was written, with its macros unexpanded."""
    return dict(all_settings())


def knobs() -> Knobs:
    """The pool's knobs now. One small query, so every process sees a change at once."""
    return _expanded(tuple(stored_settings().items()))


@lru_cache(maxsize=2)
def _expanded(settings: tuple[tuple[str, str], ...]) -> Knobs:
    expanded = Knobs(dict(settings))
    for name in expanded:  # now, so that the threads that share it only read
        expanded.text(name)
    return expanded
