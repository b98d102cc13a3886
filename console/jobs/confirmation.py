"""The signed list of jobs that a confirmation dialog carries, so that the action reaches no others."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, pairwise

from django.core import signing

from caraway.errors import BadInput

_SALT = "counted jobs"


def sign(keys: Iterable[int]) -> str:
    """Encode job keys as signed text. A range is stored by its two ends, so a cluster takes a few bytes."""
    edges: list[int] = []
    for key in sorted(keys):
        if edges and edges[-1] == key:
            edges[-1] = key + 1
        else:
            edges += (key, key + 1)
    steps = [later - earlier for earlier, later in pairwise([0, *edges])]
    return signing.dumps(steps, salt=_SALT, compress=True)


def keep_signed(signed: str, keys: list[int]) -> list[int]:
    """Those of the keys that are in the signed list."""
    edges = _edges(signed)
    # A key is inside a range if an odd number of edges are at or below it
    return [key for key in keys if bisect_right(edges, key) % 2]


@lru_cache(maxsize=4)  # one action decodes the same list for each batch of jobs
def _edges(signed: str) -> list[int]:
    try:
        return list(accumulate(signing.loads(signed, salt=_SALT)))
    except signing.BadSignature:
        raise BadInput("The list of jobs is not one that this server gave out.") from None
