"""Reading and writing many rows in few statements, without the ORM.

Values go to the database as they are, so one for a JSONField must come from `as_json`. No signal is sent.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, product
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from django.db import connection, models, transaction
from django.db.models.expressions import RawSQL

from scheduler.db.hints import planned_once
from scheduler.db.vendor import on_postgresql

T = TypeVar("T")

_MANY_ROWS = 20  # from this many rows, one statement for them all costs less than one for each
_CREATE_ROWS = 500  # in one statement
_SQLITE_PARAMETERS = 999  # the most in one statement that every build takes


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def as_json(value: object) -> str:
    """A value for a JSONField, as `insert` and `update` take it."""
    return msgspec.json.encode(value).decode()


def listed(ids: Iterable[int]) -> RawSQL:
    """Ids for `__in`, as one parameter. Django takes longer over a long list than the database does."""
    return RawSQL(unpack_ids_sql(), [pack_ids(ids)])


def _as_range(ids: Collection[int]) -> tuple[int, int] | None:
    """The first and last of many distinct ids, if none is missing between them. A range is read faster."""
    if len(ids) < _MANY_ROWS:
        return None
    first = min(ids)
    last = max(ids)
    return (first, last) if last - first + 1 == len(ids) else None


def pack_ids(ids: Iterable[int]) -> str:
    """Many ids as one parameter, for `unpack_ids_sql`: an array on PostgreSQL, and JSON on SQLite."""
    text = as_json(list(ids))
    return f"{{{text[1:-1]}}}" if on_postgresql() else text


def unpack_ids_sql() -> str:
    """A subquery with a row for each id in its one parameter, which comes from `pack_ids`."""
    return "SELECT unnest(%s::bigint[])" if on_postgresql() else "SELECT value FROM json_each(%s)"


def quoted(model: type[models.Model], columns: Sequence[str]) -> tuple[str, list[str]]:
    """The model's table and these columns, quoted for SQL."""
    quote: Callable[[str], str] = connection.ops.quote_name
    return quote(model._meta.db_table), [quote(column) for column in columns]


def all_alike(model: type[models.Model], ids: Collection[int], columns: Sequence[str]) -> bool:
    """True only if the ids are many and consecutive, and their rows all agree in these columns."""
    if not (ends := _as_range(ids)):
        return False
    table, names = quoted(model, columns)
    same = "IS NOT DISTINCT FROM" if on_postgresql() else "IS"
    agree = " AND ".join(f"other.{name} {same} head.{name}" for name in names)
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT COUNT(*) FROM {table} head CROSS JOIN {table} other "
            f"WHERE head.id = %s AND other.id BETWEEN %s AND %s AND {agree}",
            [ends[0], *ends],
        )
        return bool(cursor.fetchone()[0] == len(ids))


def insert(model: type[models.Model], columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """The fastest way to insert, for rows whose new ids are not needed."""
    if not rows:
        return
    table, names = quoted(model, columns)
    target = f"{table} ({', '.join(names)})"
    if on_postgresql():
        _copy(target, rows)
    else:
        _insert_in_batches(target, len(names), rows)


def _copy(target: str, rows: Sequence[Sequence[Any]]) -> None:
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {target} FROM STDIN") as copy,
    ):
        for row in rows:
            copy.write_row(row)


def _insert_in_batches(target: str, width: int, rows: Sequence[Sequence[Any]]) -> None:
    """SQLite opens each index, and sets up each check, once for a statement. So many rows share one."""
    head = f"INSERT INTO {target} VALUES "
    batch_size = _SQLITE_PARAMETERS // width
    batched = len(rows) - len(rows) % batch_size
    with connection.cursor() as cursor:
        if batched:
            batches = [[*chain.from_iterable(batch)] for batch in chunks(rows[:batched], batch_size)]
            cursor.executemany(head + _placeholders(width, batch_size), batches)
        if rest := rows[batched:]:
            cursor.executemany(head + _placeholders(width, 1), rest)


def _placeholders(width: int, rows: int) -> str:
    """For a VALUES clause, as in `(%s, %s), (%s, %s)`."""
    row = f"({', '.join(['%s'] * width)})"
    return ", ".join([row] * rows)


def create(rows: Sequence[models.Model]) -> None:
    """As `bulk_create`, for models whose columns are numbers, text and JSON. Each row gets its id.

    Django's gives no ids on SQLite 3.34, which has no RETURNING.
    """
    if not rows:
        return
    model = type(rows[0])
    fields = [field for field in model._meta.fields if not field.primary_key]
    read = itemgetter(*(field.attname for field in fields))
    json_positions = [index for index, field in enumerate(fields) if isinstance(field, models.JSONField)]
    table, names = quoted(model, [field.attname for field in fields])
    head = f"INSERT INTO {table} ({', '.join(names)}) VALUES"
    for chunk in chunks(rows, _CREATE_ROWS):
        values = [list(read(row.__dict__)) for row in chunk]
        for cells, index in product(values, json_positions):
            if cells[index] is not None:
                cells[index] = as_json(cells[index])
        ids = _insert_returning_ids(head, values)
        for row, row_id in zip(chunk, ids, strict=True):
            row.pk = row_id
            row._state.adding = False
            row._state.db = "default"


def _insert_returning_ids(head: str, rows: list[list[Any]]) -> Iterable[int]:
    """The new rows' ids, in order. SQLite has one writer, so those of one transaction are consecutive."""
    width = len(rows[0])
    with connection.cursor() as cursor:
        if on_postgresql():
            statement = f"{head} {_placeholders(width, len(rows))} RETURNING id"
            cursor.execute(statement, [*chain.from_iterable(rows)])
            return sorted(row_id for (row_id,) in cursor.fetchall())
        # A statement for just this many rows would take longer to prepare than to run
        statement = f"{head} {_placeholders(width, 1)}"
        with transaction.atomic(savepoint=False):
            if len(rows) > 1:
                cursor.executemany(statement, rows[:-1])
            cursor.execute(statement, rows[-1])  # `executemany` does not set `lastrowid`
        return range(cursor.lastrowid - len(rows) + 1, cursor.lastrowid + 1)


def insert_alike(model: type[models.Model], column: str, ids: list[int], shared: dict[str, Any]) -> None:
    """Insert a row for each id, in order, with the id in `column` and the `shared` values in the others."""
    table, names = quoted(model, [column, *shared])
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(names)}) SELECT given.*{', %s' * len(shared)} "
            f"FROM ({unpack_ids_sql()}) given",
            [*shared.values(), pack_ids(ids)],
        )


def _update_sql(model: type[models.Model], columns: Sequence[str], assignments: Sequence[str]) -> str:
    """An UPDATE with a parameter for each column, and as yet no WHERE."""
    table, names = quoted(model, columns)
    from_parameters = [f"{name} = %s" for name in names]
    return f"UPDATE {table} SET {', '.join([*from_parameters, *assignments])}"


def update_alike(
    model: type[models.Model], ids: Collection[int], shared: dict[str, Any], *assignments: str
) -> None:
    """Give all these rows the same values. `assignments` are as for `update`."""
    parameters = list(shared.values())
    if ends := _as_range(ids):
        condition = "id BETWEEN %s AND %s"
        parameters += ends
    else:
        condition = f"id IN ({unpack_ids_sql()})"
        parameters.append(pack_ids(ids))
    with planned_once() if len(ids) < _MANY_ROWS else connection.cursor() as cursor:
        cursor.execute(f"{_update_sql(model, list(shared), assignments)} WHERE {condition}", parameters)


def update(model: type[models.Model], changes: dict[int, dict[str, Any]], *assignments: str) -> None:
    """Write the changed columns of each row, by id, with one statement for each set of columns.

    `assignments` are pieces of SQL, such as `version = version + 1`, that apply to every row.
    """
    by_columns: defaultdict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
    for row_id, values in changes.items():
        by_columns[tuple(values)].append((*values.values(), row_id))
    for columns, rows in by_columns.items():
        first_values = rows[0][:-1]
        if all(row[:-1] == first_values for row in rows):
            ids = [row[-1] for row in rows]
            update_alike(model, ids, changes[ids[0]], *assignments)
        elif on_postgresql() and len(rows) >= _MANY_ROWS:
            _update_from_json(model, columns, rows, assignments)
        else:
            with planned_once() as cursor:
                cursor.executemany(f"{_update_sql(model, columns, assignments)} WHERE id = %s", rows)


def _update_from_json(
    model: type[models.Model], columns: Sequence[str], rows: list[tuple[Any, ...]], assignments: Sequence[str]
) -> None:
    """On PostgreSQL, in one statement. Each row is its values and then its id."""
    table, names = quoted(model, columns)
    from_given = [f"{name} = given.{name}" for name in names]
    given = f"SELECT id, {', '.join(names)} FROM json_populate_recordset(NULL::{table}, %s)"
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {table} SET {', '.join([*from_given, *assignments])} "
            f"FROM ({given}) given WHERE {table}.id = given.id",
            [_as_json_records(model, [*columns, "id"], rows)],
        )


def _as_json_records(model: type[models.Model], columns: list[str], rows: list[tuple[Any, ...]]) -> str:
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    fields = [field for field in model._meta.concrete_fields if field.attname in columns]
    for field in fields:
        for record in records:
            value = record[field.attname]
            if isinstance(field, models.JSONField):
                record[field.attname] = msgspec.Raw(value or "null")
            elif isinstance(value, float) and not math.isfinite(value):  # JSON has no number for these
                record[field.attname] = str(value)
    return as_json(records)
