"""Queries that are compiled once. On the hot path, building the SQL would cost more than running it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from django.db import connection
from django.db.models import Model, QuerySet
from django.db.models.base import ModelState
from django.db.models.expressions import RawSQL
from django.db.models.query import ModelIterable

from scheduler import db

M = TypeVar("M", bound=Model)
Row = TypeVar("Row")


class _Blank(NamedTuple):
    """Stands among the SQL's parameters for one of the arguments."""

    position: int


class Prepared(Generic[Row]):
    """Decorates a function that puts its arguments, single values or collections of ids, into filters.

    The function runs only once, on stand-ins, so it must not look at them. It may give instances, without
    `select_related`, or the tuples of `values_list`. For `planned_once`, see the function of `database`.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Row]], planned_once: bool = False) -> None:
        self._build, self._planned_once = build, planned_once
        self._compiled = cache(self._compile)

    def _compile(self, lists: tuple[bool, ...]) -> tuple[str, Any, Callable[[Iterable[Any]], list[Row]]]:
        many = db.unpacking()
        found = self._build(*(RawSQL(many if it else "%s", [_Blank(at)]) for at, it in enumerate(lists)))
        compiler = found.query.get_compiler(found.db)
        sql, parameters = compiler.as_sql()
        columns = [column for column, _, _ in compiler.select or ()]
        converters = compiler.get_converters(columns)
        make: Any = _maker(found.model, columns) if found._iterable_class is ModelIterable else tuple
        return sql, parameters, lambda rows: list(map(make, compiler.apply_converters(rows, converters)))

    def __call__(
        self, *arguments: int | float | str | Collection[int], first: int | None = None
    ) -> list[Row]:
        lists = tuple(not isinstance(it, int | float | str) for it in arguments)
        sql, parameters, convert = self._compiled(lists)
        values = [it if isinstance(it, int | float | str) else db.packed(it) for it in arguments]
        with db.planned_once() if self._planned_once else connection.cursor() as cursor:
            cursor.execute(
                sql if first is None else f"{sql} LIMIT {first:d}",
                [values[it.position] if isinstance(it, _Blank) else it for it in parameters],
            )
            return convert(cursor.fetchall())


def exists(build: Callable[..., QuerySet[Any]]) -> Callable[..., bool]:
    """As Prepared, for whether there is any such row. An idle pool asks these all day."""
    query = Prepared(lambda *arguments: build(*arguments).order_by().values_list("pk"))
    return lambda *arguments: bool(query(*arguments, first=1))


def _maker(model: type[Model], columns: list[Any]) -> Callable[[Iterable[Any]], Any]:
    names = [column.target.attname for column in columns]

    def make(row: Iterable[Any]) -> Model:
        """As `from_db`, less the work of `__init__`, which is most of the cost of a row."""
        made, state = model.__new__(model), ModelState()
        state.adding, state.db = False, "default"
        made.__dict__.update(zip(names, row, strict=True), _state=state)
        return made

    return make


@cache
def _with_ids(model: type[M], without: tuple[str, ...]) -> Prepared[M]:
    rows = model._base_manager.defer(*without).order_by("pk")
    return Prepared(lambda keys: rows.filter(pk__in=keys), planned_once=True)


def by_id(model: type[M], keys: Collection[int], *without: str) -> dict[int, M]:
    """As `in_bulk`, in order of id. `without` are fields to leave unread."""
    found: list[M] = _with_ids(model, without)(keys) if keys else []
    return {row.pk: row for row in found}


def create(rows: list[M]) -> None:
    """As `bulk_create`, for models whose columns are numbers, text and JSON. Each row gets its id.

    Django's gives no ids on SQLite 3.34, which has no RETURNING.
    """
    if not rows:
        return
    meta = rows[0]._meta
    fields = [(it.attname, it.get_internal_type() == "JSONField") for it in meta.fields if not it.primary_key]
    table, names = db.quoted(type(rows[0]), [name for name, _ in fields])
    start = f"INSERT INTO {table} ({', '.join(names)}) VALUES"
    marks = f"({', '.join(['%s'] * len(names))})"
    for chunk in db.chunks(rows, 500):
        cells = ((row.__dict__[name], is_json) for row in chunk for name, is_json in fields)
        values = [db.as_json(it) if is_json and it is not None else it for it, is_json in cells]
        keys = _insert(f"{start} {', '.join([marks] * len(chunk))}", values)
        for row, key in zip(chunk, keys, strict=True):
            row.pk, row._state.adding, row._state.db = key, False, "default"


def _insert(statement: str, values: list[Any]) -> Iterable[int]:
    """The new rows' ids, in order. SQLite has one writer, so those of one statement are consecutive."""
    with connection.cursor() as cursor:
        if db.on_postgresql():
            cursor.execute(f"{statement} RETURNING id", values)
            return sorted(key for (key,) in cursor.fetchall())
        cursor.execute(statement, values)
        return range(cursor.lastrowid - cursor.rowcount + 1, cursor.lastrowid + 1)
