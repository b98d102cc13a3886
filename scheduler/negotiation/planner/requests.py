"""A job's requests for resources, as conditions on a slot."""

from __future__ import annotations

import re
from functools import lru_cache

from caraway.language.expression_limits import outline, tokens

_SIZE_CLAUSE = re.compile(r"(?:TARGET\.)?(\w+)\s*>=\s*(?:MY\.)?Request\1", re.IGNORECASE)


def sized_resource(clause: str) -> str | None:
    """The resource of a clause such as `TARGET.Memory >= RequestMemory`, which submitting adds."""
    found = _SIZE_CLAUSE.fullmatch(clause)
    return found[1].lower() if found else None


@lru_cache(maxsize=256)
def for_gpus(condition: str, own: frozenset[str]) -> str:
    """require_gpus as a condition on a slot, where a GPU's Capability is the attribute GPUs_Capability."""
    properties, pieces, end = outline(condition).bare - own, [], 0
    for token in tokens(condition):
        if token[0].lower() in properties and not condition[: token.start()].endswith("."):
            pieces += [condition[end : token.start()], "TARGET.GPUs_"]
            end = token.start()
    return "".join([*pieces, condition[end:]])
