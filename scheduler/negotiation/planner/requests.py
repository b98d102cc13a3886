"""A job's requests for resources, as conditions on a slot."""

from __future__ import annotations

import re

_SIZE_CLAUSE = re.compile(r"(?:TARGET\.)?(\w+)\s*>=\s*(?:MY\.)?Request\1", re.IGNORECASE)


def resource_compared_by(clause: str) -> str | None:
    """The resource of a clause such as `TARGET.Memory >= RequestMemory`, which submitting adds."""
    found = _SIZE_CLAUSE.fullmatch(clause)
    return found[1].lower() if found else None
