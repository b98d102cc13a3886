"""The ClassAd functions that an expression may call, each with a bound on the size of its result.

A function that is not here is refused. test_function_bounds.py checks each bound against the library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

SCALAR = 26
"""The most characters that a number or a time takes when it is printed."""
_ESCAPED = 4  # a string that is printed inside a list may have each byte written as \377
_LONGEST_TIME = 1024  # the buffer of formatTime()


class Size(NamedTuple):
    """An upper bound on the size of a value."""

    bytes: int
    """The total of the strings in it, and at least the length of its source text."""
    compound: bool = False
    """It may be a list or a record."""
    literal: str | None = None
    """The value itself, if it is a string literal."""

    @property
    def as_text(self) -> int:
        """Its length once string() has converted it."""
        return self.bytes * _ESCAPED if self.compound else self.bytes


Bound = Callable[[Sequence[Size]], Size]


def _total(arguments: Sequence[Size]) -> int:
    return sum(argument.bytes for argument in arguments)


def _sum_of_arguments(arguments: Sequence[Size]) -> Size:
    return Size(_total(arguments))


def _one_argument(arguments: Sequence[Size]) -> Size:
    """The bound of a function that returns one of its arguments."""
    return Size(_total(arguments), any(argument.compound for argument in arguments))


def _list_of_pieces(arguments: Sequence[Size]) -> Size:
    return Size(_total(arguments), compound=True)


def _as_strings(arguments: Sequence[Size]) -> Size:
    return Size(sum(argument.as_text for argument in arguments))


def _joined(arguments: Sequence[Size]) -> Size:
    """The bound of join(): the items as text, and a separator for each."""
    separator, *items = arguments
    gaps = sum(item.bytes if item.compound else 1 for item in items)
    width = separator.as_text if separator.literal is None else len(separator.literal.encode())
    return Size(_as_strings(arguments).bytes + gaps * width)


def _replaced(arguments: Sequence[Size], everywhere: bool = False) -> Size:
    """The bound of regexps() and replace(), whose replacement may copy the matched groups."""
    if len(arguments) < 3:
        return _sum_of_arguments(arguments)
    pattern, subject, replacement, *options = arguments
    everywhere |= any(option.literal is None or "g" in option.literal.lower() for option in options)
    width = replacement.bytes if replacement.literal is None else len(replacement.literal.encode())
    references = width // 2 if replacement.literal is None else replacement.literal.count("\\")
    matches = subject.bytes + 1 if everywhere else 1
    # The groups of different matches do not overlap, unless the pattern looks ahead or behind
    copies = references * matches if looks_around(pattern.literal) else references
    return Size(_total(arguments) + matches * width + copies * subject.bytes)


def looks_around(pattern: str | None) -> bool:
    """Whether a pattern may look ahead or behind. None stands for a computed pattern, which may."""
    return pattern is None or any(opener in pattern for opener in ("(?=", "(?!", "(?<", "(?*", "(*"))


def _times(factor: int) -> Bound:
    return lambda arguments: Size(factor * _total(arguments))


def _plus(length: int, compound: bool = False) -> Bound:
    return lambda arguments: Size(length + _total(arguments), compound)


def _names(names: str) -> frozenset[str]:
    return frozenset(names.lower().split())


REPLACING = _names("regexps replace replaceAll")
MATCHING = REPLACING | _names("regexp regexpMember stringList_regexpMember")
"""The functions whose first argument is a regular expression."""
SPLITTING = _names("split splitUserName splitSlotName argsToList")
_STRING_LISTS = _names("""stringListSize stringListSum stringListAvg stringListMin stringListMax
    stringListMember stringListIMember stringListSubsetMatch stringListISubsetMatch stringListsIntersect""")
SEARCHING = _STRING_LISTS | _names("split member identicalMember anyCompare allCompare")
"""The functions that may scan one argument once for each item of another."""
_SCALARS = _names("""isUndefined isError isString isInteger isReal isList isClassAd isBoolean isAbsTime
    isRelTime member identicalMember size sum avg min max anyCompare allCompare int real bool floor ceil
    ceiling round pow quantize random time currentTime timeZoneOffset dayTime absTime relTime interval getYear
    getMonth getDayOfYear getDayOfMonth getDayOfWeek getDays getHours getMinutes getSeconds getUSeconds strcmp
    stricmp versioncmp versionLE versionLT versionGE versionGT versionEQ version_in_range regexp regexpMember
    stringList_regexpMember""")

BOUNDS: dict[str, Bound] = {
    **dict.fromkeys(_SCALARS | _STRING_LISTS | _names("substr unresolved"), _sum_of_arguments),
    **dict.fromkeys(SPLITTING, _list_of_pieces),
    **dict.fromkeys(_names("string strcat toUpper toLower"), _as_strings),
    # Quoting may put three marks round each character
    **dict.fromkeys(_names("listToArgs envV1ToV2 mergeEnvironment"), _times(4)),
    "ifthenelse": _one_argument,
    "join": _joined,
    "regexps": _replaced,
    "replace": _replaced,
    "replaceall": lambda arguments: _replaced(arguments, everywhere=True),
    "formattime": _plus(_LONGEST_TIME),
    "splittime": _plus(8 * SCALAR, compound=True),
    "unparse": _times(24),  # it gives each item of a nested list an indented line
}
