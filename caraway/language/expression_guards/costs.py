"""What evaluating an expression can cost at most, with its references followed."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from caraway.language.expression_guards import function_bounds
from caraway.language.expression_guards.function_bounds import SCALAR, Size
from caraway.language.expression_guards.limits import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    MAX_PATTERN_MATCHES,
    MAX_TERMS,
    SHORT_VALUE,
    ExpressionError,
    Group,
    Kind,
    Part,
    Reference,
    Side,
    outline,
)
from caraway.language.prose import excerpt
from caraway.language.values import Expr, constant

Summary = str | int
"""All that an attribute's cost depends on: an expression's text, or a constant's length."""

_MAX_COMPARISONS = 1_000_000_000
_MAX_NESTING = 150  # of brackets and references together
_TEXT_PER_MATCH = 300  # a pattern that is matched against more counts as several
_PATTERN_GUARD = 120  # what `outline` adds to a pattern's source
# The server writes these after the check. Counted at this length, no two of them can be multiplied.
_WRITTEN_LATER = dict.fromkeys(
    ("holdreason", "lastholdreason", "releasereason", "lastreleasereason", "removereason", "jobbatchname",
     "dagnodename", "dagparentnodenames", "submiteventnotes"),
    500,
)  # fmt: skip


def _length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def constant_length(text: str) -> int:
    """Rounded up, so that the constants of many jobs count alike."""
    if len(text) <= SHORT_VALUE // 4:  # a character has at most four bytes
        return SHORT_VALUE
    return math.ceil(_length(text) / SHORT_VALUE) * SHORT_VALUE


def _token_size(token: str) -> Size:
    """A string, a number or a keyword may be printed longer than it was written. An operator is not."""
    is_value = token.startswith('"') or token[-1].isalnum()
    return Size(_length(token) + (SCALAR if is_value else 0))


@dataclass
class Cost:
    size: Size
    terms: int = 1
    matches: int = 0
    comparisons: int = 0
    lists: int = 0
    """Bit 0 is set if the value may be a list, bit 1 if one of its items or fields may be, and so on."""
    records: int = 0
    """The same, for a record."""

    def add(self, other: Cost) -> None:
        self.size = Size(self.size.bytes + other.size.bytes, self.size.compound or other.size.compound)
        self.terms += other.terms
        self.matches += other.matches
        self.comparisons += other.comparisons
        self.lists |= other.lists
        self.records |= other.records

    def open(self, key: Cost) -> None:
        """Become the cost of one of the value's items or fields."""
        self.lists >>= 1
        self.records >>= 1
        self.add(key)


class Budget:
    """Measures expressions in one ad, or in one ad of a match. Ads are keyed by lower-case name.

    `leeway` multiplies the limits.
    """

    def __init__(
        self, ad: Mapping[str, Summary], target: Mapping[str, Summary] | None = None, leeway: int = 1
    ) -> None:
        self._ads = (ad, target or {})
        self._leeway = leeway
        self._known: dict[tuple[int, str], Cost] = {}
        self._path: list[tuple[int, str]] = []
        self._nesting = 0

    def check(self, text: str) -> Cost:
        """Raises ExpressionError for what has no known bound, or one that is past the limits."""
        return self._of_text(text, 0)

    def _of_text(self, text: Summary, ad: int) -> Cost:
        if isinstance(text, int):
            return Cost(Size(text))
        if len(text) <= MAX_CHARACTERS and not isinstance(constant(text), Expr):
            return Cost(Size(_length(text)))
        return self._of_group(outline(text).root, ad)

    def _of_attribute(self, name: str, ad: int) -> Cost:
        if (key := (ad, name)) not in self._known:
            if key in self._path:
                names = [name for _, name in (*self._path, key)]
                raise ExpressionError(f"it refers to itself: {' -> '.join(names)}")
            if len(self._path) >= MAX_DEPTH * self._leeway:
                raise ExpressionError(f"its references nest more than {MAX_DEPTH} deep")
            self._path.append(key)
            cost = self._known[key] = self._of_text(self._ads[ad].get(name, 0), ad)
            least = max(_WRITTEN_LATER.get(name, SHORT_VALUE), len(name) + SCALAR)
            cost.size = Size(max(cost.size.bytes, least), cost.size.compound)
            self._path.pop()
        return self._known[key]

    def _of_reference(self, reference: Reference, ad: int) -> Cost:
        name, side = reference
        if "\\" in name:
            raise ExpressionError("an attribute's name may not hold a backslash")
        sides = [ad] if side in (Side.OWN, Side.EITHER) or name in self._ads[ad] else []
        if side == Side.TARGET or not sides:
            sides = [1 - ad]
        elif side == Side.EITHER and name in self._ads[1 - ad]:
            sides.append(1 - ad)
        cost = Cost(Size(0), terms=0)
        for each in sides:
            cost.add(self._of_attribute(name, each))
        return cost

    def _of_argument(self, parts: list[Part], ad: int) -> Cost:
        """Operands and the operators between them."""
        operands = [Cost(Size(1), terms=0)]
        for part in parts:
            if isinstance(part, str):
                operands.append(Cost(_token_size(part)))
            elif isinstance(part, Group) and part.kind == Kind.SUBSCRIPT:
                _subscript(operands[-1], self._of_group(part, ad))
            elif isinstance(part, Group):
                operands.append(self._of_group(part, ad))
            elif part.side == Side.EITHER:
                _select(operands[-1], self._of_reference(part, ad))
            else:
                operands.append(self._of_reference(part, ad))
        total = operands[0]
        for operand in operands[1:]:
            total.add(operand)
        if len(parts) == 1 and isinstance(parts[0], str) and isinstance(value := constant(parts[0]), str):
            total.size = total.size._replace(literal=value)
        return total

    def _of_group(self, group: Group, ad: int) -> Cost:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            raise ExpressionError(f"its brackets and references nest more than {_MAX_NESTING} deep")
        arguments = [self._of_argument(parts, ad) for parts in group.arguments]
        self._nesting -= 1
        total = Cost(Size(0))
        for argument in arguments:
            total.add(argument)
        if group.function:
            _call(group.function, [argument.size for argument in arguments], total)
        if is_holder := group.kind in (Kind.LIST, Kind.RECORD):
            total.lists = total.lists << 1 | (group.kind == Kind.LIST)
            total.records = total.records << 1 | (group.kind == Kind.RECORD)
        compound = total.size.compound or is_holder
        total.size = Size(total.size.bytes + SCALAR + len(group.function), compound)
        self._hold_to_limits(total)
        return total

    def _hold_to_limits(self, cost: Cost) -> None:
        if cost.terms > (most := MAX_TERMS * self._leeway):
            raise ExpressionError(f"with its references written out, it has more than {most:,} terms")
        if cost.size.bytes > (most := MAX_CHARACTERS * self._leeway):
            raise ExpressionError(f"it could build a value of more than {most:,} characters")
        if cost.matches > MAX_PATTERN_MATCHES * self._leeway:
            raise ExpressionError("it matches too many patterns, or matches them against too much text")
        if cost.comparisons > _MAX_COMPARISONS * self._leeway:
            raise ExpressionError("it searches one long text or list for too many pieces of another")


def _select(holder: Cost, attribute: Cost) -> None:
    """A record that lacks the field gives the ad's attribute of that name."""
    if holder.lists & 1:  # the library tries it on each item, and crashes on some lists
        raise ExpressionError("it selects a field from a list; choose an item first, as in List[0].Field")
    holder.open(attribute)


def _subscript(holder: Cost, key: Cost) -> None:
    if holder.records & 1 and (holder.lists | holder.records) & 2:  # the library would use freed memory
        raise ExpressionError("it subscripts a record that holds a list or a record; write Record.Field")
    holder.open(key)


def _call(written: str, arguments: list[Size], cost: Cost) -> None:
    """Turn the cost of a function's arguments into that of the call."""
    function = written.lower()
    if function not in function_bounds.BOUNDS:
        raise ExpressionError(f"{excerpt(written)}() is not supported{_likely_function(function)}")
    size = function_bounds.BOUNDS[function](arguments)
    if function in function_bounds.MATCHING:
        _check_pattern(function, arguments[0].literal or "")
        cost.matches += 1 + cost.size.bytes // _TEXT_PER_MATCH
        size = Size(size.bytes + _PATTERN_GUARD)
    if function in function_bounds.SEARCHING:
        *others, longest = sorted(argument.bytes for argument in arguments)
        cost.comparisons += longest * sum(others)
    cost.size = size
    if function != "ifthenelse":
        cost.lists, cost.records = function in function_bounds.SPLITTING, function == "splittime"


def _check_pattern(function: str, pattern: str) -> None:
    if "(*LIMIT_" in pattern:
        raise ExpressionError("a pattern may not set limits of its own")
    # The match may then end before it begins, which the library's replacing does not survive
    if function in function_bounds.REPLACING and r"\K" in pattern and function_bounds.looks_around(pattern):
        raise ExpressionError(r"a pattern that looks ahead or behind may not use \K to replace")


def _likely_function(name: str) -> str:
    import difflib

    meant = difflib.get_close_matches(name[:80], function_bounds.BOUNDS, 1, 0.8)
    return f"; the nearest function is {meant[0]}()" if meant else ""
