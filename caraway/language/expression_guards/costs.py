"""An upper bound on the cost of evaluating an expression, with its references followed."""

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
_TEXT_PER_MATCH = 300  # bytes. A match against longer text counts as several matches
_PATTERN_GUARD_BYTES = 120  # what `outline` adds to a pattern's source
# The server sets these attributes after an ad is checked. Assuming this length for each refuses any
# expression that multiplies two of them, as replaceAll() can.
_WRITTEN_LATER = dict.fromkeys(
    ("holdreason", "lastholdreason", "releasereason", "lastreleasereason", "removereason", "jobbatchname",
     "dagnodename", "dagparentnodenames", "submiteventnotes"),
    500,
)  # fmt: skip


def _length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def constant_length(text: str) -> int:
    """A constant's length in bytes, rounded up so that many jobs share one cached check."""
    if len(text) <= SHORT_VALUE // 4:  # a character has at most four bytes
        return SHORT_VALUE
    return math.ceil(_length(text) / SHORT_VALUE) * SHORT_VALUE


def _token_size(token: str) -> Size:
    """A string, a number or a keyword may be printed longer than it was written. An operator is not."""
    is_value = token.startswith('"') or token[-1].isalnum()
    return Size(_length(token) + (SCALAR if is_value else 0))


@dataclass
class Cost:
    """Upper bounds on an expression's value, and on the work of computing it."""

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

    def select_member(self, key: Cost) -> None:
        """Turn this into the cost of selecting one item or field of the value."""
        self.lists >>= 1
        self.records >>= 1
        self.add(key)


class Budget:
    """Computes the cost of expressions in an ad, with an optional target, and enforces the limits.

    Ads are keyed by lower-case name. The methods name an ad by its index: 0 for the own ad, and 1 for the
    target. `leeway` multiplies the limits.
    """

    def __init__(
        self, ad: Mapping[str, Summary], target: Mapping[str, Summary] | None = None, leeway: int = 1
    ) -> None:
        self._ads = (ad, target or {})
        self._leeway = leeway
        self._attribute_costs: dict[tuple[int, str], Cost] = {}
        self._path: list[tuple[int, str]] = []
        self._nesting = 0

    def check(self, text: str) -> Cost:
        """The expression's cost. Raises ExpressionError if that has no known bound, or is past the limits."""
        return self._text_cost(text, 0)

    def _text_cost(self, text: Summary, ad: int) -> Cost:
        if isinstance(text, int):
            return Cost(Size(text))
        if len(text) <= MAX_CHARACTERS and not isinstance(constant(text), Expr):
            return Cost(Size(_length(text)))
        return self._group_cost(outline(text).root, ad)

    def _attribute_cost(self, name: str, ad: int) -> Cost:
        if (key := (ad, name)) not in self._attribute_costs:
            if key in self._path:
                names = [name for _, name in (*self._path, key)]
                raise ExpressionError(f"it refers to itself: {' -> '.join(names)}")
            if len(self._path) >= MAX_DEPTH * self._leeway:
                raise ExpressionError(f"its references nest more than {MAX_DEPTH} deep")
            self._path.append(key)
            cost = self._text_cost(self._ads[ad].get(name, 0), ad)
            self._attribute_costs[key] = cost
            min_bytes = max(_WRITTEN_LATER.get(name, SHORT_VALUE), len(name) + SCALAR)
            cost.size = Size(max(cost.size.bytes, min_bytes), cost.size.compound)
            self._path.pop()
        return self._attribute_costs[key]

    def _reference_cost(self, reference: Reference, ad: int) -> Cost:
        name, side = reference
        if "\\" in name:
            raise ExpressionError("an attribute's name may not hold a backslash")
        other = 1 - ad
        if side == Side.TARGET or (side == Side.BARE and name not in self._ads[ad]):
            sides = [other]
        elif side == Side.EITHER and name in self._ads[other]:
            sides = [ad, other]
        else:
            sides = [ad]
        cost = Cost(Size(0), terms=0)
        for index in sides:
            cost.add(self._attribute_cost(name, index))
        return cost

    def _argument_cost(self, parts: list[Part], ad: int) -> Cost:
        """The cost of a run of operands and the operators between them."""
        operands = [Cost(Size(1), terms=0)]
        for part in parts:
            if isinstance(part, str):
                operands.append(Cost(_token_size(part)))
            elif isinstance(part, Group) and part.kind == Kind.SUBSCRIPT:
                _apply_subscript(operands[-1], self._group_cost(part, ad))
            elif isinstance(part, Group):
                operands.append(self._group_cost(part, ad))
            elif part.side == Side.EITHER:
                _apply_selection(operands[-1], self._reference_cost(part, ad))
            else:
                operands.append(self._reference_cost(part, ad))
        total = operands[0]
        for operand in operands[1:]:
            total.add(operand)
        if len(parts) == 1 and isinstance(parts[0], str):
            value = constant(parts[0])
            if isinstance(value, str):
                total.size = total.size._replace(literal=value)
        return total

    def _group_cost(self, group: Group, ad: int) -> Cost:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            raise ExpressionError(f"its brackets and references nest more than {_MAX_NESTING} deep")
        arguments = [self._argument_cost(parts, ad) for parts in group.arguments]
        self._nesting -= 1
        total = Cost(Size(0))
        for argument in arguments:
            total.add(argument)
        if group.function:
            _apply_call(group.function, [argument.size for argument in arguments], total)
        is_container = group.kind in (Kind.LIST, Kind.RECORD)
        if is_container:
            total.lists = total.lists << 1 | (group.kind == Kind.LIST)
            total.records = total.records << 1 | (group.kind == Kind.RECORD)
        compound = total.size.compound or is_container
        total.size = Size(total.size.bytes + SCALAR + len(group.function), compound)
        self._enforce_limits(total)
        return total

    def _enforce_limits(self, cost: Cost) -> None:
        if cost.terms > (limit := MAX_TERMS * self._leeway):
            raise ExpressionError(f"with its references written out, it has more than {limit:,} terms")
        if cost.size.bytes > (limit := MAX_CHARACTERS * self._leeway):
            raise ExpressionError(f"it could build a value of more than {limit:,} characters")
        if cost.matches > MAX_PATTERN_MATCHES * self._leeway:
            raise ExpressionError("it matches too many patterns, or matches them against too much text")
        if cost.comparisons > _MAX_COMPARISONS * self._leeway:
            raise ExpressionError("it searches one long text or list for too many pieces of another")


def _apply_selection(container: Cost, attribute: Cost) -> None:
    """Apply `container.Field` to the cost. A record that lacks the field gives the ad's attribute instead."""
    if container.lists & 1:  # the library tries it on each item, and crashes on some lists
        raise ExpressionError("it selects a field from a list; choose an item first, as in List[0].Field")
    container.select_member(attribute)


def _apply_subscript(container: Cost, key: Cost) -> None:
    """Apply `container[key]` to the cost."""
    is_record = container.records & 1
    holds_compound = (container.lists | container.records) & 2
    if is_record and holds_compound:  # the library would use freed memory
        raise ExpressionError("it subscripts a record that holds a list or a record; write Record.Field")
    container.select_member(key)


def _apply_call(written: str, arguments: list[Size], cost: Cost) -> None:
    """Turn the cost of a function's arguments into that of the call."""
    function = written.lower()
    if function not in function_bounds.BOUNDS:
        raise ExpressionError(f"{excerpt(written)}() is not supported{_spelling_hint(function)}")
    size = function_bounds.BOUNDS[function](arguments)
    if function in function_bounds.MATCHING:
        _check_pattern(function, arguments[0].literal or "")
        cost.matches += 1 + cost.size.bytes // _TEXT_PER_MATCH
        size = Size(size.bytes + _PATTERN_GUARD_BYTES)
    if function in function_bounds.SEARCHING:
        *others, longest = sorted(argument.bytes for argument in arguments)
        cost.comparisons += longest * sum(others)
    cost.size = size
    if function != "ifthenelse":
        cost.lists = int(function in function_bounds.SPLITTING)
        cost.records = int(function == "splittime")


def _check_pattern(function: str, pattern: str) -> None:
    if "(*LIMIT_" in pattern:
        raise ExpressionError("a pattern may not set limits of its own")
    # With both, a match can end before it begins, which crashes the library's replace functions
    if function in function_bounds.REPLACING and r"\K" in pattern and function_bounds.looks_around(pattern):
        raise ExpressionError(r"a pattern that looks ahead or behind may not use \K to replace")


def _spelling_hint(name: str) -> str:
    """A hint that names the function with the nearest spelling, or ""."""
    import difflib

    nearest = difflib.get_close_matches(name[:80], function_bounds.BOUNDS, 1, 0.8)
    return f"; the nearest function is {nearest[0]}()" if nearest else ""
