"""A job's requests for resources, as conditions on a slot."""

from __future__ import annotations

import re
from functools import lru_cache

from caraway.language.expression_guards.limits import outline, tokens

_SIZE_CLAUSE = re.compile(r"(?:TARGET\.)?(\w+)\s*>=\s*(?:MY\.)?Request\1", re.IGNORECASE)


def resource_compared_by(clause: str) -> str | None:
    """The resource of a clause such as `TARGET.Memory >= RequestMemory`, which submitting adds."""
    found = _SIZE_CLAUSE.fullmatch(clause)
    return found[1].lower() if found else None


@lru_cache(maxsize=256)
def gpu_condition_for_slots(condition: str, job_attributes: frozenset[str]) -> str:
    """Rewrite require_gpus for a slot's ad, where a GPU's Capability is the attribute GPUs_Capability."""
    gpu_properties = outline(condition).bare - job_attributes
    pieces = []
    copied_to = 0
    for token in tokens(condition):
        has_scope = condition[: token.start()].endswith(".")
        if token[0].lower() in gpu_properties and not has_scope:
            pieces += [condition[copied_to : token.start()], "TARGET.GPUs_"]
            copied_to = token.start()
    return "".join([*pieces, condition[copied_to:]])
