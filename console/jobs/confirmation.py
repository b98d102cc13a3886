"""The jobs that a confirmation has counted, as a form's field, so that the action reaches no others."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, pairwise

from django.core import signing

from caraway.errors import BadInput

_SALT = "counted jobs"


def seal(keys: Iterable[int]) -> str:
    """Stretches of consecutive keys are stored by their edges, so a whole cluster takes a few bytes."""
    edges: list[int] = []
    for key in sorted(keys):
        if edges and edges[-1] == key:
            edges[-1] = key + 1
        else:
            edges += (key, key + 1)
    steps = [later - earlier for earlier, later in pairwise([0, *edges])]
    return signing.dumps(steps, salt=_SALT, compress=True)


def among(sealed: str, keys: list[int]) -> list[int]:
    """Those of the keys that were sealed."""
    edges = _edges(sealed)
    return [key for key in keys if bisect_right(edges, key) % 2]


@lru_cache(maxsize=4)  # an action asks for each batch of its jobs
def _edges(sealed: str) -> list[int]:
    try:
        return list(accumulate(signing.loads(sealed, salt=_SALT)))
    except signing.BadSignature:
        raise BadInput("The list of jobs is not one that this server gave out.") from None
