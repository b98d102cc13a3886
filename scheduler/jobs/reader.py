"""Evaluates expressions over many jobs, reading only the columns and attributes that they reach."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from scheduler import access
from scheduler.errors import BadInput
from scheduler.jobs.ads import DERIVED
from scheduler.language import classads
from scheduler.language.expression_limits import SHORT_VALUE
from scheduler.language.values import ERROR, Ad, Expr, Value, constant, is_true, literal, lowered
from scheduler.models import Cluster, Job, User
from scheduler.models.jobs import PROCS_PER_CLUSTER

Row = tuple[Any, ...]
"""A job's id, its owner's id, and then the columns that were needed."""

MAX_SECONDS = 10  # for one batch of rows
_decode = msgspec.json.Decoder(list[dict[str, str]]).decode


class _ColumnsMissing(Exception):
    """An attribute led to columns that were not fetched."""


class _Stored:
    """The stored attributes of some rows, decoded together and read a column at a time."""

    def __init__(self, rows: list[Row], at: int, clusters: dict[int, Ad]) -> None:
        self.rows, self._clusters = rows, clusters
        self._own = _decode(f"[{','.join([row[at] for row in rows])}]")
        self._spellings = set[str]().union(*self._own)
        self._cluster_ids = [row[0] // PROCS_PER_CLUSTER for row in rows]

    def texts(self, name: str) -> list[str | None]:
        shared = {key: ad.get(name) for key, ad in self._clusters.items()}
        texts = list(map(shared.__getitem__, self._cluster_ids))
        for spelling in self._spellings:
            if spelling.lower() == name:
                texts = [own.get(spelling) or text for own, text in zip(self._own, texts, strict=True)]
        return texts


class Reader:
    """For one scan. With a `user`, it sees only the summary of the jobs that they do not control."""

    def __init__(
        self, user: User | None = None, also: Iterable[str] = (), patience: float = MAX_SECONDS
    ) -> None:
        self._patience = patience
        self._limited_to = None if user is None or access.operates(user) else user.id
        self._columns = ["id", "owner_id", *also]
        self._clusters: dict[int, Ad] = {}
        self._stored: _Stored | None = None
        self._scopes: dict[tuple[str, ...], tuple[classads.Scope, dict[str, str]]] = {}
        self._deadline = 0.0

    def read(
        self, jobs: QuerySet[Job], constraint: str, expressions: Sequence[str], raw: bool = False
    ) -> tuple[list[Row], list[Row], list[list[Any]]]:
        """A slice of jobs as rows; those that meet the constraint; and a list of values for each expression.

        With `raw`, an expression that is an attribute's name gives its source text.
        """
        for text in (constraint, *expressions):
            self._need(classads.own_references(text) if text else ())
        while True:
            self._deadline = time.thread_time() + self._patience
            rows = kept = self._fetch(jobs)
            try:
                if constraint:
                    met = self._evaluate(constraint, rows)
                    kept = [row for row, value in zip(rows, met, strict=True) if value and is_true(value)]
                return rows, kept, [(self._sources if raw else self._evaluate)(e, kept) for e in expressions]
            except _ColumnsMissing:
                continue

    def _need(self, names: Iterable[str]) -> bool:
        """Note the columns behind these attributes, and say whether any is new."""
        before = len(self._columns)
        for name in names:
            for column in DERIVED[name].columns if name in DERIVED else ("stored",):
                if column not in self._columns:
                    self._columns.append(column)
        return len(self._columns) > before

    def _fetch(self, jobs: QuerySet[Job]) -> list[Row]:
        if "stored" not in self._columns:
            return list(jobs.values_list(*self._columns))
        rows = list(jobs.annotate(stored=Cast("attributes", TextField())).values_list(*self._columns))
        wanted = {row[0] // PROCS_PER_CLUSTER for row in rows}
        self._clusters = {key: ad for key, ad in self._clusters.items() if key in wanted}
        if missing := wanted - self._clusters.keys():
            ads = Cluster.objects.filter(id__in=missing).values_list("id", "ad")
            self._clusters |= {key: lowered(ad) for key, ad in ads}
        return rows

    def _masked(self, name: str, rows: list[Row], values: list[Any]) -> list[Any]:
        if self._limited_to is None or name in access.SUMMARY_ATTRIBUTES:
            return values
        return [
            value if row[1] == self._limited_to else None for row, value in zip(rows, values, strict=True)
        ]

    def _derived(self, name: str, rows: list[Row]) -> list[Value]:
        derived = DERIVED[name]
        places = [self._columns.index(column) for column in derived.columns]
        return self._masked(
            name, rows, list(map(derived.compute, *([row[at] for row in rows] for at in places)))
        )

    def _texts(self, name: str, rows: list[Row]) -> list[str | None]:
        """The source text of one attribute in each row."""
        if self._need([name]):
            raise _ColumnsMissing
        if name in DERIVED:
            return [None if value is None else literal(value) for value in self._derived(name, rows)]
        if self._stored is None or self._stored.rows is not rows:
            self._stored = _Stored(rows, self._columns.index("stored"), self._clusters)
        return self._masked(name, rows, self._stored.texts(name))

    def _sources(self, expression: str, rows: list[Row]) -> list[str]:
        if not expression.isidentifier():
            return [expression] * len(rows)
        return [text or "undefined" for text in self._texts(expression.lower(), rows)]

    def _evaluate(self, expression: str, rows: list[Row]) -> list[Value]:
        if expression.lower() in DERIVED:
            return self._derived(expression.lower(), rows)
        if expression.lower() in classads.own_references(expression) - {"currenttime"}:  # a bare name
            column = self._texts(expression.lower(), rows)
            constants = {text: constant(text or "undefined") for text in set(column)}
            if not any(isinstance(value, Expr) for value in constants.values()):
                return list(map(constants.__getitem__, column))
        # Gather, for all the rows at once, every attribute that any of them can reach
        inputs: dict[str, list[str | None]] = {}
        waiting = list(classads.own_references(expression))
        while waiting:
            if (name := waiting.pop()) not in inputs and name != "currenttime":
                inputs[name] = self._texts(name, rows)
                for text in set(inputs[name]) if name not in DERIVED else ():
                    if text and not text.isdigit():
                        waiting += classads.own_references(text)
                self._check_time()
        if not inputs:
            return [classads.evaluate(expression)] * len(rows)
        names, known = tuple(inputs), dict[Row, Value]()
        values = []
        for texts in zip(*inputs.values(), strict=True):
            if texts not in known:
                known[texts] = self._evaluate_one(expression, names, texts)
            values.append(known[texts])
        return values

    def _evaluate_one(self, expression: str, names: tuple[str, ...], texts: Row) -> Value:
        if len(names) == 1 and expression.lower() == names[0]:
            value = constant(texts[0] or "undefined")
            if not isinstance(value, Expr):
                return value
        if names not in self._scopes:
            loaded = dict.fromkeys(names, "undefined")
            self._scopes[names] = classads.Scope(loaded), loaded
        scope, loaded = self._scopes[names]
        risky = False
        for name, text in zip(names, texts, strict=True):
            if loaded[name] != (text := text or "undefined"):
                loaded[name] = text
                scope.set(name, text)
            risky = risky or (
                not text.isdigit() and (len(text) > SHORT_VALUE or isinstance(constant(text), Expr))
            )
        self._check_time()
        if risky and not _within_limits(
            expression, tuple(_outlined(text) for text in loaded.values()), names
        ):
            return ERROR
        return scope.evaluate(expression)

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise BadInput(
                f"The expression is too slow: one batch of jobs took more than {self._patience} seconds."
            )


def _outlined(text: str) -> str:
    """Numbers cost the same whatever they are, so they need not spoil the cache below."""
    return "0" if text.isdigit() else text


@lru_cache(maxsize=256)
def _within_limits(expression: str, texts: tuple[str, ...], names: tuple[str, ...]) -> bool:
    """A query and a job that are each within the limits may still be past them together."""
    try:
        classads.check(expression, dict(zip(names, texts, strict=True)))
    except BadInput:
        return False
    return True
