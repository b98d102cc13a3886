"""The sizes that a job has named for its next runs, with retry_request_memory or retry_request_disk."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from typing import Literal

from caraway.language import classads
from scheduler.jobs.ads import JobAd

MOST_STEPS = 100  # of a job's own list or rule
LARGEST = 2**40


def own_sizes(ad: JobAd, resource: Literal["Memory", "Disk"], asked: int) -> Iterator[int]:
    """Those of its list, or of its `_increase` applied again and again. One that is no size is 0."""
    listed = f"RetryRequest{resource}"
    count = classads.evaluate(f"isList({listed}) ? size({listed}) : 0", ad)
    for index in range(min(count, MOST_STEPS) if type(count) is int else 0):
        yield size_or_zero(classads.evaluate(f"{listed}[{index}]", ad))
    size = asked
    for _ in range(MOST_STEPS):
        with_size = ChainMap({f"request{resource.lower()}": str(size)}, ad)  # type: ignore[arg-type]  # only read
        size, before = size_or_zero(classads.attribute(f"NextRequest{resource}", with_size)), size
        if size <= before:
            return
        yield size


def size_or_zero(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < LARGEST else 0
