"""The printf patterns of `-format`."""

from __future__ import annotations

import re
from collections.abc import Callable

from caraway.cli.output import escape_controls
from caraway.cli.value_text import style_for
from caraway.errors import BadInput

_CONVERSION = r"%([-+ #0]*\d{0,4}(?:\.\d{0,4})?)(?:hh|h|ll|l|L|z)?([a-zA-Z%])"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}


def printer_for(pattern: str) -> Callable[[object], str]:
    """A function that formats a value. As in HTCondor, a value of the wrong type prints nothing at all."""
    pattern = re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), pattern)
    conversions = [found for found in re.finditer(_CONVERSION, pattern) if found[2] != "%"]
    if not conversions:
        return lambda _: pattern.replace("%%", "%")
    options, letter = conversions[0].groups()
    start, end = conversions[0].span()
    if len(conversions) > 1 or letter not in "diuoxXeEfFgGsvVTY":
        raise BadInput(f"The pattern {pattern!r} must hold one conversion, such as %d, %f, %s or %v.")
    before = pattern[:start].replace("%%", "%")
    after = pattern[end:].replace("%%", "%")

    def printer(value: object) -> str:
        if letter in "vVTY" or (letter == "s" and value is not None):
            return before + escape_controls(f"%{options}s" % style_for(letter)(value)) + after
        if isinstance(value, int | float):
            return before + f"%{options}{letter}" % (int(value) if letter in "diuoxX" else value) + after
        return ""

    return printer
