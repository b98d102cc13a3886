"""A job's require_gpus, as a condition on a slot."""

from __future__ import annotations

from functools import lru_cache

from caraway.language.expression_guards.limits import outline, tokens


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
