"""Compiles a queryset to SQL once, to be run many times. All use of Django's private query API is here.

The ORM takes 0.1 to 1 ms to build a query, which is far longer than the database takes to run a small one.
The queries that run often enough for that to show in a benchmark are in `scheduler.compiled_queries`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar, TypeVarTuple, cast

import msgspec
from django.db import connection
from django.db.models import Field, JSONField, Model, QuerySet
from django.db.models.base import ModelState
from django.db.models.expressions import Col, RawSQL
from django.db.models.query import FlatValuesListIterable, ModelIterable

from scheduler.db.bulk import pack_ids, unpack_ids_sql
from scheduler.db.hints import planned_once

M = TypeVar("M", bound=Model)
Row = TypeVar("Row")
Arguments = TypeVarTuple("Arguments")

_SCALARS = (int, float, str)


class _Placeholder(NamedTuple):
    """Marks where one of the query's arguments goes among the SQL's parameters."""

    position: int


class _Statement(NamedTuple):
    sql: str
    parameters: Sequence[Any]
    convert: Callable[[list[Any]], list[Any]]
    """Turns the cursor's rows into those that the queryset would give."""


class CompiledQuery(Generic[Row, *Arguments]):
    """Decorates a function that returns a queryset. A call then gives that queryset's rows, as a list.

    The function runs once, on placeholders, so it may only pass its arguments to filters. Each is a number,
    a string or a collection of ids. The queryset may use `values_list`, but not `values` or `select_related`.
    """

    def __init__(self, queryset: Callable[[*Arguments], QuerySet[Any, Row]]) -> None:
        self.queryset = queryset
        self._statement = cache(self._compile)

    def __call__(self, *arguments: *Arguments) -> list[Row]:
        return self._run(arguments)

    def first(self, count: int, *arguments: *Arguments) -> list[Row]:
        """At most `count` rows."""
        return self._run(arguments, f" LIMIT {count:d}")

    def _cursor(self) -> Any:
        return connection.cursor()

    def _run(self, arguments: tuple[Any, ...], limit: str = "") -> list[Row]:
        statement = self._statement(tuple(isinstance(it, _SCALARS) for it in arguments))
        values = [it if isinstance(it, _SCALARS) else pack_ids(it) for it in arguments]
        parameters = [
            values[it.position] if isinstance(it, _Placeholder) else it for it in statement.parameters
        ]
        with self._cursor() as cursor:
            cursor.execute(statement.sql + limit, parameters)
            return statement.convert(cursor.fetchall())

    def _compile(self, scalars: tuple[bool, ...]) -> _Statement:
        """`scalars` says of each argument whether it is a single value."""
        placeholders: Any = [
            RawSQL("%s" if is_scalar else unpack_ids_sql(), [_Placeholder(position)])
            for position, is_scalar in enumerate(scalars)
        ]
        queryset = self.queryset(*placeholders)
        compiler = queryset.query.get_compiler(queryset.db)
        sql, parameters = compiler.as_sql()
        columns = [column for column, _, _ in compiler.select or ()]
        converters = compiler.get_converters(columns)
        for position, column in enumerate(columns):
            if isinstance(column, Col) and isinstance(column.target, JSONField):
                converters[position] = ([_decode_json], column)
        make_row = _row_factory(queryset, columns)

        def convert(rows: list[Any]) -> list[Any]:
            return list(map(make_row, compiler.apply_converters(rows, converters)))

        return _Statement(sql, parameters, convert)


class PreparedQuery(CompiledQuery[Row, *Arguments]):
    """A compiled query whose plan PostgreSQL keeps too. See `planned_once` for where that is safe."""

    def _cursor(self) -> Any:
        return planned_once()


class CompiledExists(Generic[*Arguments]):
    """As `CompiledQuery`, but a call says only whether the queryset has any row."""

    def __init__(self, queryset: Callable[[*Arguments], QuerySet[Any]]) -> None:
        def ids(*arguments: *Arguments) -> QuerySet[Any, Any]:
            return queryset(*arguments).order_by().values_list("pk")

        self.queryset = queryset
        self._ids = CompiledQuery(ids)

    def __call__(self, *arguments: *Arguments) -> bool:
        return bool(self._ids.first(1, *arguments))


def _decode_json(text: str | None, column: Col, connection: Any) -> Any:
    """As `JSONField.from_db_value`, several times as fast."""
    if text is None:
        return None
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # Python's own JSON allows more, such as half of a surrogate pair
        return cast(Any, column.target).from_db_value(text, column, connection)


def _row_factory(queryset: QuerySet[Any, Any], columns: list[Any]) -> Callable[[Any], Any]:
    if queryset._iterable_class is FlatValuesListIterable:
        return itemgetter(0)
    if queryset._iterable_class is not ModelIterable:
        return tuple
    model: type[Model] = queryset.model
    names = [column.target.attname for column in columns]
    blank = dict.fromkeys([*names, "_state"])  # a copy has its full size from the start

    def make_instance(row: Sequence[Any]) -> Any:
        """As `Model.from_db`, without `__init__`, which is most of the cost of a row."""
        state = ModelState()
        state.adding = False
        state.db = "default"
        state.fields_cache = {}
        instance = model.__new__(model)
        instance.__dict__ = values = blank.copy()
        values.update(zip(names, row, strict=True))
        values["_state"] = state
        return instance

    return make_instance


def copy_of(row: M) -> M:
    """As `copy`, without the pickling. It may be given other values and related rows than the original."""
    state = ModelState()
    state.__dict__.update(row._state.__dict__, fields_cache=row._state.fields_cache.copy())
    duplicate = object.__new__(type(row))
    duplicate.__dict__ = row.__dict__ | {"_state": state}
    return duplicate


@cache
def _defaults(model: type[Model]) -> tuple[dict[str, Any], list[Field[Any, Any]]]:
    """The defaults that new rows can share, and the fields whose defaults are made for each."""
    fields = model._meta.concrete_fields
    fresh = [field for field in fields if callable(field.default)]
    return {field.attname: field.get_default() for field in fields if field not in fresh}, fresh


def unsaved(model: type[M], columns: dict[str, Any], **related: Model) -> M:
    """As `model(**columns, **related)`, several times as fast. The columns' names are not checked."""
    shared, fresh = _defaults(model)
    row = object.__new__(model)
    row.__dict__ = values = {**shared, **columns, "_state": ModelState()}
    for field in fresh:
        if field.attname not in columns:
            values[field.attname] = field.get_default()
    for name, other in related.items():
        values[f"{name}_id"] = other.pk
    row._state.fields_cache = related
    return row


@cache
def _query_by_id(model: type[M], deferred: tuple[str, ...]) -> PreparedQuery[M, Collection[int]]:
    def with_ids(ids: Collection[int]) -> QuerySet[M]:
        return model._base_manager.defer(*deferred).filter(pk__in=ids).order_by("pk")

    return PreparedQuery(with_ids)


def by_id(model: type[M], ids: Collection[int], *deferred: str) -> dict[int, M]:
    """As `in_bulk`, in order of id, and with the `deferred` fields left unread.

    It is compiled for the race's trivial jobs and DAG chain, where it runs for each batch and each node.
    """
    if not ids:
        return {}
    return {row.pk: row for row in _query_by_id(model, deferred)(ids)}


def delete(rows: QuerySet[Any]) -> int:
    """Delete rows that nothing refers to, in one statement. Django's own `delete` would load each."""
    return int(rows._raw_delete(rows.db) or 0)  # None if the filter could match nothing
