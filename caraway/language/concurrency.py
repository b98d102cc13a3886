"""A job's concurrency limits, as text: `solver:2, licence.matlab`."""

from __future__ import annotations

import re
from collections import defaultdict

from caraway.errors import BadInput
from caraway.language.strings import words
from caraway.language.values import Value, literal

LONGEST_NAME = 200
_LIMIT = re.compile(rf"([\w.-]{{1,{LONGEST_NAME}}})(?::(\d{{1,15}}(?:\.\d*)?|\.\d+))?")
_NAME = re.compile(r"\w[\w-]*(\.[\w-]+)*", re.ASCII)  # any that an admin can give a limit
_HTCONDOR_NAME = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?", re.ASCII)


def limit_words(text: str) -> list[str]:
    return words(text.lower())


def is_limit(word: str, *, for_htcondor: bool) -> bool:
    """Whether the `concurrency_limits` command accepts the word. HTCondor enforces fewer names."""
    found = _LIMIT.fullmatch(word)
    name = _HTCONDOR_NAME if for_htcondor else _NAME
    return bool(found and name.fullmatch(found[1]))


def parse_limits(value: Value) -> dict[str, float]:
    """The weight of each limit in a ConcurrencyLimits value. A weight that is missing or zero is 1."""
    if value is None:
        return {}
    if not isinstance(value, str):
        raise BadInput(f"Its ConcurrencyLimits is {literal(value)[:80]}, which is not a text.")
    limits: dict[str, float] = defaultdict(float)
    for word in limit_words(value):
        if not (found := _LIMIT.fullmatch(word)):
            raise BadInput(f"Its ConcurrencyLimits holds {word[:80]}, which is neither name nor name:weight.")
        limits[found[1]] += float(found[2] or 1) or 1
    return dict(limits)
