"""Evaluates expressions over many jobs, reading only the columns and attributes that they refer to.

It works a column at a time, with `map` and `zip`, so that little Python code runs for each job.
"""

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
from caraway.language.expression_guards.limits import SHORT_VALUE
from caraway.language.values import ERROR, Ad, Expr, Value, constant, is_true, literal, lowered
from scheduler import db
from scheduler.accounts import access
from scheduler.jobs import counts
from scheduler.jobs.ads import DERIVED
from scheduler.jobs.derived import Derived
from scheduler.jobs.measured import MEASURED
from scheduler.models import Cluster, Job, User
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key

Row = tuple[Any, ...]
"""A job's id, its owner's id, and then the columns that were needed."""
Texts = list[str | None]
"""The source text of one attribute in each of some rows."""

MAX_SECONDS = 10  # for one batch of rows
MAX_BUILT_TEXT = 100_000_000  # characters that expressions may produce for one batch
_SHOWN_STATE = Derived(counts.COLUMN, ("state", "deadline", "failed"), counts.word_for)
_FROM_COLUMNS = {**DERIVED, _SHOWN_STATE.name.lower(): _SHOWN_STATE}
_decode_ads = msgspec.json.Decoder(list[dict[str, str]]).decode
_decode_ad = msgspec.json.Decoder(dict[str, str]).decode


def _cluster_ads(clusters: Collection[int]) -> QuerySet[Cluster, tuple[int, str]]:
    return Cluster.objects.filter(id__in=db.listed(clusters)).values_list("id", Cast("ad", TextField()))


def text_length(value: Value) -> int:
    text = value.text if isinstance(value, Expr) else value
    return len(text) if isinstance(text, str) else 0


class Field(str):
    """Among expressions, the name of a field of Job. It is read as it is stored, and hidden from no user."""


class _ColumnsMissing(Exception):
    """An attribute refers to columns that were not fetched, so the rows must be read again."""


class _StoredAttributes:
    """The stored attributes of some rows, decoded together and read a column at a time."""

    def __init__(self, rows: list[Row], column: int, clusters: dict[int, Ad]) -> None:
        self.rows = rows
        self._clusters = clusters
        self._own = _decode_ads(f"[{','.join(map(itemgetter(column), rows))}]")
        self._spellings = set[str]().union(*self._own)

    @cached_property
    def _cluster_ids(self) -> list[int]:
        return [row[0] // PROCS_PER_CLUSTER for row in self.rows]

    def texts(self, name: str) -> Texts:
        """For a lower-case name, each job's own text, or failing that its cluster's."""
        shared = {key: ad.get(name) for key, ad in self._clusters.items()}
        distinct = set(shared.values())
        if len(distinct) == 1:
            texts = list(distinct) * len(self.rows)
        else:
            texts = list(map(shared.__getitem__, self._cluster_ids))
        for spelling in self._spellings:
            if spelling.lower() == name:
                texts = list(map(dict.get, self._own, repeat(spelling), texts))
        return texts


def _clusters_of(rows: list[Row]) -> set[int]:
    """The rows' cluster ids. Bisection skips to each next cluster, as there are far fewer than rows."""
    keys = sorted(map(itemgetter(0), rows))
    cluster_ids = set[int]()
    index = 0
    while index < len(keys):
        cluster_id = keys[index] // PROCS_PER_CLUSTER
        cluster_ids.add(cluster_id)
        index = bisect_left(keys, job_key(cluster_id + 1, 0), index)
    return cluster_ids


def _columns_for(name: str) -> tuple[str, ...]:
    if name in MEASURED:
        return (*MEASURED[name].columns, "stored")
    return _FROM_COLUMNS[name].columns if name in _FROM_COLUMNS else ("stored",)


class Reader:
    """Reads the batches of one scan, and remembers between them which columns are needed.

    With a `user`, only the summary attributes are defined in jobs that the user does not control.
    Rows have the `extra_columns` straight after the owner's id. A batch may take `max_seconds` of CPU time.
    """

    def __init__(
        self, user: User | None = None, extra_columns: Iterable[str] = (), max_seconds: float = MAX_SECONDS
    ) -> None:
        self._max_seconds = max_seconds
        self._limited_to = None if user is None or access.operates(user) else user.id
        self._columns = ["id", "owner_id", *extra_columns]
        self._clusters: dict[int, Ad] = {}
        self._stored: _StoredAttributes | None = None
        self._cpu_deadline = 0.0
        self._wall_deadline = 0.0
        self._built_text = 0

    def read(
        self, jobs: QuerySet[Job], constraint: str, expressions: Sequence[str], raw: bool = False
    ) -> tuple[list[Row], list[Row], list[list[Any]]]:
        """Return the rows of a batch, those that meet the constraint, and each expression's values in those.

        With `raw`, an expression that is an attribute's name gives its source text.
        """
        for text in filter(None, (constraint, *expressions)):
            if not isinstance(text, Field):
                self._add_columns(classads.own_references(text))
            elif text not in self._columns:
                self._columns.append(str(text))
        values_of = self._sources if raw else self._evaluate
        while True:
            self._wall_deadline = time.monotonic() + self._max_seconds
            self._cpu_deadline = time.thread_time() + self._max_seconds
            self._built_text = 0
            rows = self._fetch(jobs)
            matching = rows
            try:
                if constraint:
                    met = self._evaluate(constraint, rows)
                    matching = [row for row, value in zip(rows, met, strict=True) if value and is_true(value)]
                return rows, matching, [values_of(expression, matching) for expression in expressions]
            except _ColumnsMissing:
                continue

    def _add_columns(self, names: Iterable[str]) -> bool:
        """Add the columns that these attributes need to the next fetch, and return whether any is new."""
        before = len(self._columns)
        for name in names:
            for column in _columns_for(name):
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
            self._clusters |= {key: lowered(_decode_ad(ad)) for key, ad in _cluster_ads(missing)}
        return rows

    def _masked(self, name: str, rows: list[Row], values: list[Any]) -> list[Any]:
        """An attribute's values, with None for each job in which the user may not see it."""
        if self._limited_to is None or name in access.SUMMARY_ATTRIBUTES:
            return values
        return [
            value if row[1] == self._limited_to else None for row, value in zip(rows, values, strict=True)
        ]

    def _derived(self, name: str, rows: list[Row]) -> list[Value]:
        derived = _FROM_COLUMNS.get(name) or MEASURED[name]
        indexes = [self._columns.index(column) for column in derived.columns]
        columns = [map(itemgetter(index), rows) for index in indexes]
        return self._masked(name, rows, list(map(derived.compute, *columns)))

    def _texts(self, name: str, rows: list[Row]) -> Texts:
        if self._add_columns([name]):
            raise _ColumnsMissing
        if name in _FROM_COLUMNS:
            return [None if value is None else literal(value) for value in self._derived(name, rows)]
        if self._stored is None or self._stored.rows is not rows:
            self._stored = _StoredAttributes(rows, self._columns.index("stored"), self._clusters)
        texts = self._masked(name, rows, self._stored.texts(name))
        if name in MEASURED:
            pairs = zip(self._derived(name, rows), texts, strict=True)
            return [text if value is None else literal(value) for value, text in pairs]
        return texts

    def _sources(self, expression: str, rows: list[Row]) -> list[str]:
        if not expression.isidentifier():
            return [expression] * len(rows)
        return [text or "undefined" for text in self._texts(expression.lower(), rows)]

    def _evaluate(self, expression: str, rows: list[Row]) -> list[Value]:
        if isinstance(expression, Field):
            return list(map(itemgetter(self._columns.index(expression)), rows))
        if expression.lower() in _FROM_COLUMNS:
            return self._derived(expression.lower(), rows)
        if expression.lower() in classads.own_references(expression) - {"currenttime"}:  # a bare name
            column = self._texts(expression.lower(), rows)
            constants = {text: constant(text or "undefined") for text in set(column)}
            if Expr not in set(map(type, constants.values())):
                return list(map(constants.__getitem__, column))
        return self._evaluate_with(expression, rows, *self._inputs(expression, rows))

    def _inputs(self, expression: str, rows: list[Row]) -> tuple[dict[str, Texts], set[str]]:
        """The texts of each attribute that the expression reaches, and those of them that may be costly."""
        inputs: dict[str, Texts] = {}
        costly: set[str] = set()
        to_read = list(classads.own_references(expression))
        while to_read:
            name = to_read.pop()
            if name in inputs or name == "currenttime":
                continue
            inputs[name] = self._texts(name, rows)
            defined = filter(None, set(inputs[name]))
            for text in filterfalse(str.isdigit, defined):
                if len(text) > SHORT_VALUE or isinstance(constant(text), Expr):
                    costly.add(text)
                    if name not in _FROM_COLUMNS:
                        to_read += classads.own_references(text)
            self._check_time()
        return inputs, costly

    def _evaluate_with(
        self, expression: str, rows: list[Row], inputs: dict[str, Texts], costly: set[str]
    ) -> list[Value]:
        """The expression's value in each row, evaluated only once for each distinct combination of inputs."""
        if not inputs or not rows:
            return [classads.evaluate(expression)] * len(rows)
        first = {name: texts[0] or "undefined" for name, texts in inputs.items()}
        varying = [name for name, texts in inputs.items() if texts.count(texts[0]) < len(rows)]
        combinations = list(zip(*map(inputs.__getitem__, varying), strict=True)) or [()] * len(rows)
        scope = classads.Scope(first)
        in_scope = dict(first)
        results: dict[Row, Value] = {}
        for texts in dict.fromkeys(combinations):
            for name, text in zip(varying, texts):  # noqa: B905 (the lengths agree, and checking takes time)
                text = text or "undefined"
                if in_scope[name] != text:
                    in_scope[name] = text
                    scope.set(name, text)
            self._check_time()
            is_cheap = not costly or costly.isdisjoint(in_scope.values())
            is_safe = is_cheap or _is_within_limits(expression, in_scope)
            results[texts] = scope.evaluate(expression) if is_safe else ERROR
            self._check_text(results[texts])
        return list(map(results.__getitem__, combinations))

    def _check_text(self, built: Value) -> None:
        self._built_text += text_length(built)
        if self._built_text > MAX_BUILT_TEXT:
            raise BadInput(
                f"The values are too long: one batch of jobs gave more than {MAX_BUILT_TEXT:,} characters."
            )

    def _check_time(self) -> None:
        """The wall clock is read first, since reading the thread's CPU time costs a system call."""
        if time.monotonic() > self._wall_deadline and time.thread_time() > self._cpu_deadline:
            raise BadInput(
                f"The expression is too slow: one batch of jobs took more than {self._max_seconds} seconds."
            )


def _is_within_limits(expression: str, ad: Ad) -> bool:
    """A query and a job that are each within the limits may still exceed them together."""
    # Every number costs the same, so replacing them with 0 lets more jobs share a cached result
    return _passes_check(
        expression, tuple((name, "0" if text.isdigit() else text) for name, text in ad.items())
    )


@lru_cache(maxsize=256)
def _passes_check(expression: str, ad: tuple[tuple[str, str], ...]) -> bool:
    try:
        classads.check(expression, dict(ad))
    except BadInput:
        return False
    return True
