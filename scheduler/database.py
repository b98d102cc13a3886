"""What differs between the two databases: the writer's lock, hints to the planner, and bulk writes."""

from __future__ import annotations

import math
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from typing import Any, TypeVar, cast

import msgspec
from django.db import connection, models, transaction
from django.db.backends.utils import CursorWrapper
from django.db.models.expressions import RawSQL

T = TypeVar("T")
Rows = TypeVar("Rows", bound=models.QuerySet[Any])

_WRITER = 1
_MANY_ROWS = 20  # from which one UPDATE of them all costs PostgreSQL less than one for each
_SQLITE_PARAMETERS = 999  # the most in one statement that every build takes
_PLANS_LAST_SECONDS = 2
_plans = threading.local()
_local_writer = threading.RLock()  # SQLite's own wait polls, with ever longer sleeps
_local_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def _postgresql() -> bool:
    return connection.vendor == "postgresql"


def planned_once() -> CursorWrapper:
    """A cursor for frequent statements whose best plan is the same for any values, as when they go by key.

    PostgreSQL takes longer to plan one than to run it. A plan suits the table's size, so none is kept long.
    """
    cursor = connection.cursor()
    if _postgresql():
        if time.monotonic() > getattr(_plans, "stale_at", 0):
            with connection.wrap_database_errors:  # past Django's log, so that counts of queries stay steady
                connection.connection.execute("DISCARD PLANS")
            _plans.stale_at = time.monotonic() + _PLANS_LAST_SECONDS
        # Django's own cursor puts the values into the text, so nothing that it runs is ever prepared
        cursor.cursor = connection.Database.Cursor(connection.connection)  # type: ignore[attr-defined]
    return cursor


@contextmanager
def writing() -> Iterator[None]:
    """A transaction as the pool's only writer. Keep it short: plan, expand and evaluate outside."""
    with nullcontext() if _postgresql() else _local_writer, transaction.atomic():
        if _postgresql():
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITER])
        yield


def end_frozen_writer(silent_seconds: float) -> bool:
    """Have PostgreSQL roll back a writer that others wait for, if it has heard nothing from it for so long.

    `idle_in_transaction_session_timeout` would miss one that froze in the middle of a COPY.
    """
    with connection.cursor() as cursor:
        cursor.execute(
            """WITH lock AS (
                SELECT pid, granted FROM pg_locks
                WHERE locktype = 'advisory' AND classid = 0 AND objid = %s AND objsubid = 1
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            )
            SELECT pg_terminate_backend(pid) FROM lock JOIN pg_stat_activity USING (pid)
            WHERE granted AND wait_event_type = 'Client' AND state_change < now() - %s * interval '1 second'
            AND EXISTS (SELECT FROM lock WHERE NOT granted)""",
            [_WRITER, silent_seconds],
        )
        return bool(cursor.fetchall())


@contextmanager
def one_at_a_time(name: str) -> Iterator[None]:
    """Wait until no other thread or process is doing the named work. This opens no transaction."""
    if not _postgresql():  # the embedded stack does all such work in one process
        with _local_locks[name]:
            yield
        return
    key = _WRITER + 1 + zlib.crc32(name.encode())
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [key])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [key])


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def unindexed(column: str) -> models.Expression:
    """A whole number's column, in a form whose index SQLite will not prefer to a better, partial one."""
    return models.ExpressionWrapper(models.F(column) + 0, models.BigIntegerField())


class Loose(models.Func):
    """A condition whose index is used only for want of another. Of bounds on a key, SQLite takes just one."""

    template = "(%(expressions)s)"
    output_field = models.BooleanField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        return self.as_sql(compiler, connection, template="likely(%(expressions)s)")


class Leading(models.Func):
    """A column's equality to a number, for a query that is ordered by that column and then by id.

    Given `=`, PostgreSQL would read every row in order of id until it had enough with a common number.
    """

    template, arg_joiner = "%(expressions)s", " = "
    output_field = models.BooleanField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template="%(expressions)s])", arg_joiner=" = ANY(ARRAY[")


def resumed(rows: Rows, cursor: models.Q) -> Rows:
    """The rows from a cursor on. It must come first, or SQLite reads from another bound up to it each time.

    A BETWEEN would win all the same, so a range that is paged through is written as two comparisons.
    """
    return cast(Rows, rows.model._default_manager.filter(cursor) & rows)


def as_json(value: object) -> str:
    """A value for a JSONField, as `insert` and `update` take it."""
    return msgspec.json.encode(value).decode()


def listed(keys: Iterable[int]) -> RawSQL:
    """For `__in`, as one parameter. Django takes longer over a long list than the database does."""
    return RawSQL(unpacking(), [packed(keys)])


def _unbroken(keys: Collection[int]) -> tuple[int, int] | None:
    """The first and last of many distinct keys, if none is missing between them. A range is read faster."""
    if len(keys) >= _MANY_ROWS and (last := max(keys)) - (first := min(keys)) + 1 == len(keys):
        return first, last
    return None


def packed(keys: Iterable[int]) -> str:
    text = as_json(list(keys))
    return f"{{{text[1:-1]}}}" if _postgresql() else text


def unpacking() -> str:
    return "SELECT unnest(%s::bigint[])" if _postgresql() else "SELECT value FROM json_each(%s)"


def quoted(model: type[models.Model], columns: Sequence[str]) -> tuple[str, list[str]]:
    quote: Callable[[str], str] = connection.ops.quote_name
    return quote(model._meta.db_table), [quote(column) for column in columns]


def all_alike(model: type[models.Model], keys: Collection[int], columns: Sequence[str]) -> bool:
    """Whether these are many rows, one after another, that all agree in the columns."""
    if not (ends := _unbroken(keys)):
        return False
    (table, names), same = quoted(model, columns), "IS NOT DISTINCT FROM" if _postgresql() else "IS"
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
        if _postgresql():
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


def insert_alike(model: type[models.Model], column: str, keys: list[int], shared: dict[str, Any]) -> None:
    """Rows, in the order of the keys, that differ only in the column that holds one."""
    table, names = quoted(model, [column, *shared])
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(names)}) SELECT keys.*{', %s' * len(shared)} "
            f"FROM ({unpacking()}) keys",
            [*shared.values(), packed(keys)],
        )


def _updating(model: type[models.Model], columns: Sequence[str], always: Sequence[str]) -> str:
    table, names = quoted(model, columns)
    return f"UPDATE {table} SET {', '.join([*(f'{name} = %s' for name in names), *always])} WHERE id"


def update_alike(
    model: type[models.Model], keys: Collection[int], shared: dict[str, Any], *always: str
) -> None:
    ends = _unbroken(keys)
    which, bounds = ("BETWEEN %s AND %s", ends) if ends else (f"IN ({unpacking()})", [packed(keys)])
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
        elif _postgresql() and len(rows) >= _MANY_ROWS:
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


def delete(rows: models.QuerySet[Any]) -> int:
    """One statement, for rows that nothing refers to. Django's own `delete` would load each."""
    return int(rows._raw_delete(rows.db) or 0)  # None if the filter could match nothing


@contextmanager
def one_moment() -> Iterator[None]:
    """Every query inside sees the same commit, and no writer waits for them."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if _postgresql() else "BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
