"""Reading and writing many rows in few statements, past the ORM."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

import msgspec
from django.db import connection, models
from django.db.models.expressions import RawSQL

from scheduler.db.hints import planned_once
from scheduler.db.vendor import on_postgresql

T = TypeVar("T")

_MANY_ROWS = 20  # from which one UPDATE of them all costs PostgreSQL less than one for each
_CREATE_ROWS = 500  # in one statement
_SQLITE_PARAMETERS = 999  # the most in one statement that every build takes


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def as_json(value: object) -> str:
    """A value for a JSONField, as `insert` and `update` take it."""
    return msgspec.json.encode(value).decode()


def listed(keys: Iterable[int]) -> RawSQL:
    """For `__in`, as one parameter. Django takes longer over a long list than the database does."""
    return RawSQL(unpack_ids_sql(), [pack_ids(keys)])


def _unbroken(keys: Collection[int]) -> tuple[int, int] | None:
    """The first and last of many distinct keys, if none is missing between them. A range is read faster."""
    if len(keys) >= _MANY_ROWS and (last := max(keys)) - (first := min(keys)) + 1 == len(keys):
        return first, last
    return None


def pack_ids(keys: Iterable[int]) -> str:
    text = as_json(list(keys))
    return f"{{{text[1:-1]}}}" if on_postgresql() else text


def unpack_ids_sql() -> str:
    return "SELECT unnest(%s::bigint[])" if on_postgresql() else "SELECT value FROM json_each(%s)"


def quoted(model: type[models.Model], columns: Sequence[str]) -> tuple[str, list[str]]:
    quote: Callable[[str], str] = connection.ops.quote_name
    return quote(model._meta.db_table), [quote(column) for column in columns]


def all_alike(model: type[models.Model], keys: Collection[int], columns: Sequence[str]) -> bool:
    """Whether these are many rows, one after another, that all agree in the columns."""
    if not (ends := _unbroken(keys)):
        return False
    (table, names), same = quoted(model, columns), "IS NOT DISTINCT FROM" if on_postgresql() else "IS"
    agree = " AND ".join(f"other.{name} {same} head.{name}" for name in names)
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT COUNT(*) FROM {table} head CROSS JOIN {table} other "
            f"WHERE head.id = %s AND other.id BETWEEN %s AND %s AND {agree}",
            [ends[0], *ends],
        )
        return bool(cursor.fetchone()[0] == len(keys))


def insert(model: type[models.Model], columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    if not rows:
        return
    table, names = quoted(model, columns)
    with connection.cursor() as cursor:
        if on_postgresql():
            with (
                connection.wrap_database_errors,
                cursor.copy(f"COPY {table} ({', '.join(names)}) FROM STDIN") as copy,
            ):
                for row in rows:
                    copy.write_row(row)
        else:
            # SQLite opens each index, and sets up each check, once for a statement, so many rows share one
            head, marks = f"INSERT INTO {table} ({', '.join(names)}) VALUES ", ", ".join(["%s"] * len(names))
            together = _SQLITE_PARAMETERS // len(names)
            whole = len(rows) - len(rows) % together
            if whole:
                batches = [[*chain.from_iterable(batch)] for batch in chunks(rows[:whole], together)]
                cursor.executemany(head + ", ".join([f"({marks})"] * together), batches)
            if rest := rows[whole:]:
                cursor.executemany(f"{head}({marks})", rest)


def create(rows: Sequence[models.Model]) -> None:
    """As `bulk_create`, for models whose columns are numbers, text and JSON. Each row gets its id.

    Django's gives no ids on SQLite 3.34, which has no RETURNING.
    """
    if not rows:
        return
    model = type(rows[0])
    fields = [field for field in model._meta.fields if not field.primary_key]
    columns = [(field.attname, isinstance(field, models.JSONField)) for field in fields]
    table, names = quoted(model, [field.attname for field in fields])
    head = f"INSERT INTO {table} ({', '.join(names)}) VALUES"
    placeholders = f"({', '.join(['%s'] * len(names))})"
    for chunk in chunks(rows, _CREATE_ROWS):
        cells = ((row.__dict__[name], is_json) for row in chunk for name, is_json in columns)
        values = [as_json(value) if is_json and value is not None else value for value, is_json in cells]
        ids = _insert_returning_ids(f"{head} {', '.join([placeholders] * len(chunk))}", values)
        for row, row_id in zip(chunk, ids, strict=True):
            row.pk = row_id
            row._state.adding = False
            row._state.db = "default"


def _insert_returning_ids(statement: str, values: list[Any]) -> Iterable[int]:
    """The new rows' ids, in order. SQLite has one writer, so those of one statement are consecutive."""
    with connection.cursor() as cursor:
        if on_postgresql():
            cursor.execute(f"{statement} RETURNING id", values)
            return sorted(row_id for (row_id,) in cursor.fetchall())
        cursor.execute(statement, values)
        return range(cursor.lastrowid - cursor.rowcount + 1, cursor.lastrowid + 1)


def insert_alike(model: type[models.Model], column: str, keys: list[int], shared: dict[str, Any]) -> None:
    """Rows, in the order of the keys, that differ only in the column that holds one."""
    table, names = quoted(model, [column, *shared])
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(names)}) SELECT keys.*{', %s' * len(shared)} "
            f"FROM ({unpack_ids_sql()}) keys",
            [*shared.values(), pack_ids(keys)],
        )


def _updating(model: type[models.Model], columns: Sequence[str], always: Sequence[str]) -> str:
    table, names = quoted(model, columns)
    return f"UPDATE {table} SET {', '.join([*(f'{name} = %s' for name in names), *always])} WHERE id"


def update_alike(
    model: type[models.Model], keys: Collection[int], shared: dict[str, Any], *always: str
) -> None:
    ends = _unbroken(keys)
    which, bounds = ("BETWEEN %s AND %s", ends) if ends else (f"IN ({unpack_ids_sql()})", [pack_ids(keys)])
    with planned_once() if len(keys) < _MANY_ROWS else connection.cursor() as cursor:
        cursor.execute(f"{_updating(model, list(shared), always)} {which}", [*shared.values(), *bounds])


def update(model: type[models.Model], changes: dict[int, dict[str, Any]], *always: str) -> None:
    """Write each row's changed columns, with one statement for each set of columns. `always` is SQL."""
    groups: defaultdict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
    for key, values in changes.items():
        groups[tuple(values)].append((*values.values(), key))
    for columns, rows in groups.items():
        shared = rows[0][:-1]
        if all(row[:-1] == shared for row in rows):
            update_alike(model, [row[-1] for row in rows], changes[rows[0][-1]], *always)
        elif on_postgresql() and len(rows) >= _MANY_ROWS:
            table, names = quoted(model, columns)
            taken = [*(f"{name} = given.{name}" for name in names), *always]
            given = f"SELECT id, {', '.join(names)} FROM json_populate_recordset(NULL::{table}, %s)"
            with connection.cursor() as cursor:
                cursor.execute(
                    f"UPDATE {table} SET {', '.join(taken)} FROM ({given}) given WHERE {table}.id = given.id",
                    [_as_records(model, [*columns, "id"], rows)],
                )
        else:
            with planned_once() as cursor:
                cursor.executemany(f"{_updating(model, columns, always)} = %s", rows)


def _as_records(model: type[models.Model], columns: list[str], rows: list[tuple[Any, ...]]) -> str:
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    for field in model._meta.concrete_fields:
        for record in records if field.attname in columns else ():
            value = record[field.attname]
            if isinstance(field, models.JSONField):
                record[field.attname] = msgspec.Raw(value or "null")
            elif isinstance(value, float) and not math.isfinite(value):  # which JSON has no number for
                record[field.attname] = str(value)
    return as_json(records)
