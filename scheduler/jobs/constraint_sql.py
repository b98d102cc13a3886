"""The simple clauses of a ClassAd constraint as SQL, so that fewer jobs have to be read and evaluated.

The SQL may let through jobs that fail the constraint, but never drops one that meets it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

from django.db.models import BooleanField, F, Func, Q
from django.db.models.lookups import Exact

from caraway.language.clauses import clauses
from caraway.language.expression_guards.limits import tokens
from scheduler import db
from scheduler.accounts import access
from scheduler.jobs.ads import DERIVED, FROM_COLUMNS
from scheduler.models import User
from scheduler.models.jobs import PROCS_PER_CLUSTER, in_cluster

MAX_CLAUSES = 20
_MAX_INTEGER = 2**63 - 1
_OPERATORS = {"==": "=", "=?=": "=", "is": "=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_HAS_LOWER_BOUND = ("=", ">", ">=")
_HAS_UPPER_BOUND = ("=", "<", "<=")
# An attribute, an operator, and an integer or a simple string, with a space between tokens
_COMPARISON = re.compile(
    r"(?:my \. )?([a-z_]\w*) (==|=\?=|is|[<>]=?) (0|[1-9]\d{0,10}|\"[\w.@+-]+\")", re.A | re.I
)
_NOT_ATTRIBUTES = frozenset({"true", "false", "currenttime"})
_VISIBLE_TO_ALL = access.SUMMARY_ATTRIBUTES | _NOT_ATTRIBUTES
# Integer attributes whose value is one column, or that column rounded down
_COLUMNS = {
    name: DERIVED[name].columns[0]
    for name in (
        "jobstatus", "jobprio", "qdate", "enteredcurrentstatus", "completiondate", "holdreasoncode",
        "holdreasonsubcode", "numjobstarts", "exitcode", "exitsignal",
    )
}  # fmt: skip


class _OwnAttributeMayMatch(Func):
    """Integer comparisons with an attribute that a job may have in its own `attributes` column.

    False only if the job has the attribute, in the same letter case, as an integer that fails a comparison.
    """

    output_field = BooleanField()

    def __init__(self, name: str, comparisons: list[tuple[str, int]]) -> None:
        super().__init__(F("attributes"))
        least = -_MAX_INTEGER
        most = _MAX_INTEGER
        for operator, number in comparisons:
            if operator in _HAS_LOWER_BOUND:
                least = max(least, _least(operator, number))
            if operator in _HAS_UPPER_BOUND:
                most = min(most, _most(operator, number))
        self.name = name
        self.in_range = f"BETWEEN {least} AND {most}"

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        """Searches the JSON as text, which costs half as much as parsing it."""
        json = compiler.compile(self.source_expressions[0])[0]
        key = f'"{self.name}":"'
        number = f"CAST(substr({json}, instr({json}, %s) + {len(key)}, 20) AS INTEGER)"
        # CAST makes a number of any text, so check that the key is there and this number is its whole value
        is_integer = f"""instr({json}, %s || {number} || '"')"""
        return f"({number} {self.in_range} OR NOT {is_integer})", [key] * 3

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        json = compiler.compile(self.source_expressions[0])[0]
        text = f"({json} ->> %s)"
        # The length is tested apart, since a bounded repeat makes the pattern 50% slower
        is_integer = f"{text} ~ '^[1-9][0-9]*$' AND octet_length({text}) < 19"
        return f"CASE WHEN {is_integer} THEN {text}::bigint {self.in_range} ELSE true END", [self.name] * 3


def implied_by(constraint: str, user: User, mirrored: bool) -> Q:
    """A filter that every job which meets the constraint, as this user sees it, also passes.

    `mirrored` says that attached pools' jobs may be selected, whose Owner is not the name of a user here.
    """
    implied = Q()
    own_comparisons = defaultdict[str, list[tuple[str, int]]](list)
    for clause in clauses(constraint)[:MAX_CLAUSES]:
        match = _COMPARISON.fullmatch(" ".join(token[0] for token in tokens(clause)))
        if not match:
            continue
        name, written_operator, value = match.groups()
        key = name.lower()
        operator = _OPERATORS[written_operator.lower()]
        if value.isdigit() and key not in FROM_COLUMNS and key not in _NOT_ATTRIBUTES:
            own_comparisons[name].append((operator, int(value)))
        elif value.isdigit():
            implied &= _column_filter(key, operator, int(value))
        elif key == "owner" and operator == "=" and not mirrored:
            implied &= Q(owner__in=User.objects.filter(username__iexact=value.strip('"')))
        if key not in _VISIBLE_TO_ALL and not access.operates(user):
            # The attribute is hidden in other users' jobs. Filtering those by it would reveal its value,
            # through the scan's cursor and count.
            implied &= Q(Exact(db.unindexed("owner_id"), user.id))
    return implied & Q(*(_OwnAttributeMayMatch(name, tests) for name, tests in own_comparisons.items()))


def _column_filter(key: str, operator: str, number: int) -> Q:
    """The filter for a comparison with a derived attribute. It is empty if no one column holds that."""
    if key == "clusterid":
        return in_cluster(number) if operator == "=" else _bounds("id", operator, number, PROCS_PER_CLUSTER)
    if key == "jobstatus" and operator == "=":
        return Q(state=number)  # with an equality, unlike a range, the index gives rows in order of id
    return _bounds(_COLUMNS[key], operator, number) if key in _COLUMNS else Q()


def _bounds(column: str, operator: str, number: int, unit: int = 1) -> Q:
    """Compare the column, divided by the unit and rounded down, with the number."""
    bounds = Q()
    if operator in _HAS_LOWER_BOUND:
        bounds &= Q(**{f"{column}__gte": _least(operator, number) * unit})
    if operator in _HAS_UPPER_BOUND:
        bounds &= Q(**{f"{column}__lt": (_most(operator, number) + 1) * unit})
    return bounds


def _least(operator: str, number: int) -> int:
    return number + 1 if operator == ">" else number


def _most(operator: str, number: int) -> int:
    return number - 1 if operator == "<" else number
