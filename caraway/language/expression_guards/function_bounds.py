"""The ClassAd functions that an expression may call, each with a bound on the size of its result.

A function that is not here is refused. tests/caraway/language/test_function_bounds.py holds each bound against the library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

SCALAR = 26
"""The longest that a number or a time is printed."""
_ESCAPED = 4  # a string that is printed inside a list may have each byte written as \377
_LONGEST_TIME = 1024  # the buffer of formatTime()


class Size(NamedTuple):
    """The most that a value can be."""

    bytes: int
    """Of all the strings in it together, and no fewer than its source text has."""
    compound: bool = False
    """It may be a list or a record."""
    literal: str | None = None
    """The value itself, where it is a string that is written out."""

    @property
    def as_text(self) -> int:
        """Its length once string() has converted it."""
        return self.bytes * _ESCAPED if self.compound else self.bytes


Bound = Callable[[Sequence[Size]], Size]


def _total(arguments: Sequence[Size]) -> int:
    return sum(argument.bytes for argument in arguments)


def _no_longer(arguments: Sequence[Size]) -> Size:
    return Size(_total(arguments))


def one_of(arguments: Sequence[Size]) -> Size:
    """Also the bound of every operator, since each gives a scalar, an operand or a part of one."""
    return Size(_total(arguments), any(argument.compound for argument in arguments))


def _pieces(arguments: Sequence[Size]) -> Size:
    return Size(_total(arguments), compound=True)


def _converted(arguments: Sequence[Size]) -> Size:
    return Size(sum(argument.as_text for argument in arguments))


def _joined(arguments: Sequence[Size]) -> Size:
    separator, *items = arguments
    gaps = sum(item.bytes if item.compound else 1 for item in items)
    width = separator.as_text if separator.literal is None else len(separator.literal.encode())
    return Size(_converted(arguments).bytes + gaps * width)


def _replaced(arguments: Sequence[Size], everywhere: bool = False) -> Size:
    if len(arguments) < 3:
        return _no_longer(arguments)
    pattern, subject, replacement, *options = arguments
    everywhere |= any(option.literal is None or "g" in option.literal.lower() for option in options)
    width = replacement.bytes if replacement.literal is None else len(replacement.literal.encode())
    references = width // 2 if replacement.literal is None else replacement.literal.count("\\")
    matches = subject.bytes + 1 if everywhere else 1
    # The groups of different matches do not overlap, unless the pattern looks ahead or behind
    copies = references * matches if looks_around(pattern.literal) else references
    return Size(_total(arguments) + matches * width + copies * subject.bytes)


def looks_around(pattern: str | None) -> bool:
    """Whether it may read text that is no part of its match. None is a pattern that is computed."""
    return pattern is None or any(opener in pattern for opener in ("(?=", "(?!", "(?<", "(?*", "(*"))


def _times(factor: int) -> Bound:
    return lambda arguments: Size(factor * _total(arguments))


def _plus(length: int, compound: bool = False) -> Bound:
    return lambda arguments: Size(length + _total(arguments), compound)


def _named(names: str) -> frozenset[str]:
    return frozenset(names.lower().split())


REPLACING = _named("regexps replace replaceAll")
MATCHING = REPLACING | _named("regexp regexpMember stringList_regexpMember")
"""Their first argument is a pattern."""
SPLITTING = _named("split splitUserName splitSlotName argsToList")
_STRING_LISTS = _named("""stringListSize stringListSum stringListAvg stringListMin stringListMax
    stringListMember stringListIMember stringListSubsetMatch stringListISubsetMatch stringListsIntersect""")
SEARCHING = _STRING_LISTS | _named("split member identicalMember anyCompare allCompare")
"""They may read one argument anew for each piece of another."""
_SCALARS = _named("""isUndefined isError isString isInteger isReal isList isClassAd isBoolean isAbsTime
    isRelTime member identicalMember size sum avg min max anyCompare allCompare int real bool floor ceil
    ceiling round pow quantize random time currentTime timeZoneOffset dayTime absTime relTime interval getYear
    getMonth getDayOfYear getDayOfMonth getDayOfWeek getDays getHours getMinutes getSeconds getUSeconds strcmp
    stricmp versioncmp versionLE versionLT versionGE versionGT versionEQ version_in_range regexp regexpMember
    stringList_regexpMember""")

BOUNDS: dict[str, Bound] = {
    **dict.fromkeys(_SCALARS | _STRING_LISTS | _named("substr unresolved"), _no_longer),
    **dict.fromkeys(SPLITTING, _pieces),
    **dict.fromkeys(_named("string strcat toUpper toLower"), _converted),
    # Quoting may put three marks round each character
    **dict.fromkeys(_named("listToArgs envV1ToV2 mergeEnvironment"), _times(4)),
    "ifthenelse": one_of,
    "join": _joined,
    "regexps": _replaced,
    "replace": _replaced,
    "replaceall": lambda arguments: _replaced(arguments, everywhere=True),
    "formattime": _plus(_LONGEST_TIME),
    "splittime": _plus(8 * SCALAR, compound=True),
    "unparse": _times(24),  # it gives each item of a nested list an indented line
}
