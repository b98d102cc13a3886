"""The simple clauses of a constraint, as SQL. It may let through jobs that fail, but loses none that pass."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

from django.db.models import BooleanField, F, Func, Q
from django.db.models.lookups import Exact

from caraway.language.clauses import clauses
from caraway.language.expression_limits import tokens
from scheduler import db
from scheduler.accounts import access
from scheduler.jobs.ads import DERIVED
from scheduler.models import User
from scheduler.models.jobs import PROCS_PER_CLUSTER, in_cluster

MAX_CLAUSES = 20
_FAR = 2**63 - 1
_OPERATORS = {"==": "=", "=?=": "=", "is": "=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_COMPARISON = re.compile(
    r"(?:my \. )?([a-z_]\w*) (==|=\?=|is|[<>]=?) (0|[1-9]\d{0,10}|\"[\w.@+-]+\")", re.A | re.I
)
_NOT_ATTRIBUTES = frozenset({"true", "false", "currenttime"})
_OPEN_TO_ALL = access.SUMMARY_ATTRIBUTES | _NOT_ATTRIBUTES
# Whole numbers that are a column as it stands, or rounded down
_COLUMNS = {
    name: DERIVED[name].columns[0]
    for name in (
        "jobstatus", "jobprio", "qdate", "enteredcurrentstatus", "completiondate", "holdreasoncode",
        "holdreasonsubcode", "numjobstarts", "exitcode", "exitsignal",
    )
}  # fmt: skip


class _OwnNumberMayPass(Func):
    """False only where the job has its own attribute, spelt just so, and it is a whole number that fails."""

    output_field = BooleanField()

    def __init__(self, name: str, tests: list[tuple[str, int]]) -> None:
        super().__init__(F("attributes"))
        least = max((number + (sign == ">") for sign, number in tests if sign[0] != "<"), default=-_FAR)
        most = min((number - (sign == "<") for sign, number in tests if sign[0] != ">"), default=_FAR)
        self.name, self.passes = name, f"BETWEEN {least} AND {most}"

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        """Searching the text costs half as much as parsing it. The second search checks the first."""
        text, key = compiler.compile(self.source_expressions[0])[0], f'"{self.name}":"'
        number = f"CAST(substr({text}, instr({text}, %s) + {len(key)}, 20) AS INTEGER)"
        return f"""({number} {self.passes} OR NOT instr({text}, %s || {number} || '"'))""", [key] * 3

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        text = f"({compiler.compile(self.source_expressions[0])[0]} ->> %s)"
        # A bounded repeat in the pattern would take half as long again
        is_whole = f"{text} ~ '^[1-9][0-9]*$' AND octet_length({text}) < 19"
        return f"CASE WHEN {is_whole} THEN {text}::bigint {self.passes} ELSE true END", [self.name] * 3


def implied_by(constraint: str, user: User, mirrored: bool) -> Q:
    """`mirrored` jobs may be among them, whose Owner is a name in their own pool and not one of ours."""
    implied, own_tests = Q(), defaultdict[str, list[tuple[str, int]]](list)
    for clause in clauses(constraint)[:MAX_CLAUSES]:
        if match := _COMPARISON.fullmatch(" ".join(token[0] for token in tokens(clause))):
            name, operator, value = match.groups()
            if value.isdigit() and name.lower() not in DERIVED.keys() | _NOT_ATTRIBUTES:
                own_tests[name].append((_OPERATORS[operator.lower()], int(value)))
            elif not (mirrored and name.lower() == "owner"):
                implied &= _compared(name, _OPERATORS[operator.lower()], value)
            if name.lower() not in _OPEN_TO_ALL and not access.operates(user):
                # It is undefined in another's job, and a scan's cursor and count must not tell otherwise
                implied &= Q(Exact(db.unindexed("owner_id"), user.id))
    return implied & Q(*(_OwnNumberMayPass(name, tests) for name, tests in own_tests.items()))


def _compared(name: str, operator: str, value: str) -> Q:
    key = name.lower()
    if not value.isdigit():
        is_owner = key == "owner" and operator == "="
        return Q(owner__in=User.objects.filter(username__iexact=value.strip('"'))) if is_owner else Q()
    number = int(value)
    if key == "clusterid":
        return in_cluster(number) if operator == "=" else _within("id", operator, number, PROCS_PER_CLUSTER)
    if key == "jobstatus" and operator == "=":
        return Q(state=number)  # an equality leaves the index in order of id
    return _within(_COLUMNS[key], operator, number) if key in _COLUMNS else Q()


def _within(column: str, operator: str, number: int, unit: int = 1) -> Q:
    """Compares the column, divided by the unit and rounded down, with the number."""
    bounds = Q()
    if operator[0] != "<":
        bounds &= Q(**{f"{column}__gte": (number + (operator == ">")) * unit})
    if operator[0] != ">":
        bounds &= Q(**{f"{column}__lt": (number + (operator != "<")) * unit})
    return bounds
