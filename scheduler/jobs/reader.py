"""Evaluates expressions over many jobs, reading only the columns and attributes that they reach."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import filterfalse, repeat
from operator import itemgetter
from typing import Any

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.expression_limits import SHORT_VALUE
from caraway.language.values import ERROR, Ad, Expr, Value, constant, is_true, literal, lowered
from scheduler import db
from scheduler.accounts import access
from scheduler.jobs.ads import DERIVED
from scheduler.models import Cluster, Job, User
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key

Row = tuple[Any, ...]
"""A job's id, its owner's id, and then the columns that were needed."""
Texts = list[str | None]
"""The source text of one attribute in each of some rows."""

MAX_SECONDS = 10  # for one batch of rows
MAX_BUILT_TEXT = 100_000_000  # characters that expressions may build for one
_decode = msgspec.json.Decoder(list[dict[str, str]]).decode
_decode_one = msgspec.json.Decoder(dict[str, str]).decode


def _shared_ads(clusters: Collection[int]) -> QuerySet[Cluster, tuple[int, str]]:
    return Cluster.objects.filter(id__in=db.listed(clusters)).values_list("id", Cast("ad", TextField()))


def text_length(value: Value) -> int:
    text = value.text if isinstance(value, Expr) else value
    return len(text) if isinstance(text, str) else 0


class _ColumnsMissing(Exception):
    """An attribute led to columns that were not fetched."""


class _Stored:
    """The stored attributes of some rows, decoded together and read a column at a time."""

    def __init__(self, rows: list[Row], at: int, clusters: dict[int, Ad]) -> None:
        self.rows, self._clusters = rows, clusters
        self._own = _decode(f"[{','.join(map(itemgetter(at), rows))}]")
        self._spellings = set[str]().union(*self._own)

    @cached_property
    def _cluster_ids(self) -> list[int]:
        return [row[0] // PROCS_PER_CLUSTER for row in self.rows]

    def texts(self, name: str) -> Texts:
        shared = {key: ad.get(name) for key, ad in self._clusters.items()}
        if len(distinct := set(shared.values())) == 1:
            texts = list(distinct) * len(self.rows)
        else:
            texts = list(map(shared.__getitem__, self._cluster_ids))
        for spelling in self._spellings:
            if spelling.lower() == name:
                texts = list(map(dict.get, self._own, repeat(spelling), texts))
        return texts


def _clusters_of(rows: list[Row]) -> set[int]:
    """By bisection, since a cluster's keys lie together and there are far fewer clusters than rows."""
    keys, found, at = sorted(map(itemgetter(0), rows)), set[int](), 0
    while at < len(keys):
        found.add(cluster := keys[at] // PROCS_PER_CLUSTER)
        at = bisect_left(keys, job_key(cluster + 1, 0), at)
    return found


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
        self._deadline = self._earliest_deadline = 0.0
        self._built_text = 0

    def read(
        self, jobs: QuerySet[Job], constraint: str, expressions: Sequence[str], raw: bool = False
    ) -> tuple[list[Row], list[Row], list[list[Any]]]:
        """A slice of jobs as rows; those that meet the constraint; and a list of values for each expression.

        With `raw`, an expression that is an attribute's name gives its source text.
        """
        for text in (constraint, *expressions):
            self._need(classads.own_references(text) if text else ())
        while True:
            self._earliest_deadline = time.monotonic() + self._patience
            self._deadline = time.thread_time() + self._patience
            self._built_text = 0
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
        wanted = _clusters_of(rows)
        self._clusters = {key: ad for key, ad in self._clusters.items() if key in wanted}
        if missing := wanted - self._clusters.keys():
            self._clusters |= {key: lowered(_decode_one(ad)) for key, ad in _shared_ads(missing)}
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
        columns = [map(itemgetter(at), rows) for at in places]
        return self._masked(name, rows, list(map(derived.compute, *columns)))

    def _texts(self, name: str, rows: list[Row]) -> Texts:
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
            if Expr not in set(map(type, constants.values())):
                return list(map(constants.__getitem__, column))
        return self._evaluate_with(expression, rows, *self._inputs(expression, rows))

    def _inputs(self, expression: str, rows: list[Row]) -> tuple[dict[str, Texts], set[str]]:
        """Each attribute that the expression can reach in any row; and their texts that may be costly."""
        inputs, risky = dict[str, Texts](), set[str]()
        waiting = list(classads.own_references(expression))
        while waiting:
            if (name := waiting.pop()) not in inputs and name != "currenttime":
                inputs[name] = self._texts(name, rows)
                for text in filterfalse(str.isdigit, filter(None, set(inputs[name]))):
                    if len(text) > SHORT_VALUE or isinstance(constant(text), Expr):
                        risky.add(text)
                        waiting += classads.own_references(text) if name not in DERIVED else ()
                self._check_time()
        return inputs, risky

    def _evaluate_with(
        self, expression: str, rows: list[Row], inputs: dict[str, Texts], risky: set[str]
    ) -> list[Value]:
        """It is evaluated once for each combination of the texts that differ from row to row."""
        if not inputs or not rows:
            return [classads.evaluate(expression)] * len(rows)
        first = {name: texts[0] or "undefined" for name, texts in inputs.items()}
        varying = [name for name, texts in inputs.items() if texts.count(texts[0]) < len(rows)]
        combinations = list(zip(*map(inputs.__getitem__, varying), strict=True)) or [()] * len(rows)
        scope, loaded, known = classads.Scope(first), dict(first), dict[Row, Value]()
        for texts in dict.fromkeys(combinations):
            for name, text in zip(varying, texts):  # noqa: B905
                if loaded[name] != (text := text or "undefined"):
                    loaded[name] = text
                    scope.set(name, text)
            self._check_time()
            safe = not risky or risky.isdisjoint(loaded.values()) or _is_within_limits(expression, loaded)
            known[texts] = scope.evaluate(expression) if safe else ERROR
            self._check_text(known[texts])
        return list(map(known.__getitem__, combinations))

    def _check_text(self, built: Value) -> None:
        self._built_text += text_length(built)
        if self._built_text > MAX_BUILT_TEXT:
            raise BadInput(
                f"The values are too long: one batch of jobs gave more than {MAX_BUILT_TEXT:,} characters."
            )

    def _check_time(self) -> None:
        """The wall clock is asked first, since the thread's own costs a system call."""
        if time.monotonic() > self._earliest_deadline and time.thread_time() > self._deadline:
            raise BadInput(
                f"The expression is too slow: one batch of jobs took more than {self._patience} seconds."
            )


def _is_within_limits(expression: str, ad: Ad) -> bool:
    """A query and a job that are each within the limits may still be past them together."""
    # Numbers cost the same whatever they are, so they need not spoil the cache
    return _passes(expression, tuple((name, "0" if text.isdigit() else text) for name, text in ad.items()))


@lru_cache(maxsize=256)
def _passes(expression: str, ad: tuple[tuple[str, str], ...]) -> bool:
    try:
        classads.check(expression, dict(ad))
    except BadInput:
        return False
    return True
