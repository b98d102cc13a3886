"""Checks that an expression for an amount, such as of memory or seconds, can give a number."""

from __future__ import annotations

import math
from collections.abc import Mapping

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.prose import excerpt
from caraway.language.text_cache import text_cache
from caraway.language.values import ERROR, literal

# How spreadsheets and programs print a missing number. In an expression these parse as attribute names.
_NOT_NUMBERS = frozenset({"nan", "inf", "infinity", "na", "none", "null"})


def checked_number(text: str, ad: Mapping[str, str]) -> float | None:
    """The value of a checked expression in a job's ad, or None if it depends on what is not known yet.

    Raises BadInput if it can never be a number.
    """
    return _number(text, ad) if ad else _number_without_ad(text)


@text_cache(256)  # the pool's default requests are checked for every job
def _number_without_ad(text: str) -> float | None:
    return _number(text, {})


def _number(text: str, ad: Mapping[str, str]) -> float | None:
    value = classads.evaluate(text, ad)
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    if value in (None, ERROR) and _unknown_names(text, ad) - _NOT_NUMBERS:
        return None
    if isinstance(value, str):
        raise BadInput("it must be a number, and this is a string")
    is_plain = value is None or literal(value) == text
    raise BadInput("it must be a number" + ("" if is_plain else f", and it is {excerpt(literal(value))}"))


def _unknown_names(text: str, ad: Mapping[str, str]) -> set[str]:
    """The attributes that the expression reads, directly or not, and that the ad does not define."""
    names = set[str]()
    for expression in (text, *classads.closure(classads.own_references(text), ad).values()):
        own = classads.own_references(expression)
        names |= (own - ad.keys()) | (classads.target_references(expression) - own)
    return names
