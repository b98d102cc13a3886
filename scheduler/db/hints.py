"""Hints that make SQLite's and PostgreSQL's query planners choose the right index, or plan less often."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from django.db import connection, models
from django.db.backends.utils import CursorWrapper

from scheduler.db.vendor import on_postgresql

Rows = TypeVar("Rows", bound=models.QuerySet[Any])

_PLAN_LIFETIME_SECONDS = 2
_plans = threading.local()


def planned_once() -> CursorWrapper:
    """A cursor for frequent statements whose best plan is the same for any values, as when they go by key.

    PostgreSQL takes longer to plan such a statement than to run it, so this cursor prepares it. The best
    plan changes with the table's size, so all are discarded every few seconds.
    """
    cursor = connection.cursor()
    if on_postgresql():
        if time.monotonic() > getattr(_plans, "stale_at", 0):
            with connection.wrap_database_errors:  # unlogged, so that counts of queries do not vary
                connection.connection.execute("DISCARD PLANS")
            _plans.stale_at = time.monotonic() + _PLAN_LIFETIME_SECONDS
        # Django's own cursor puts the values into the text, so nothing that it runs is ever prepared
        cursor.cursor = connection.Database.Cursor(connection.connection)  # type: ignore[attr-defined]
    return cursor


@contextmanager
def indexed_meanwhile(*keys: models.ForeignKey[Any, Any]) -> Iterator[None]:
    """Index these foreign keys during a block in which many rows that they refer to are deleted.

    Without an index, each deleted row costs a scan of the keys' tables. A permanent one would slow every
    change to those tables. Call it inside `writing()`.
    """
    checked = [key for key in keys if key.db_constraint or not on_postgresql()]  # type: ignore[attr-defined]
    for number, key in enumerate(checked):
        _change_schema(f"CREATE INDEX meanwhile_{number} ON {key.model._meta.db_table} ({key.column})")
    yield
    for number in range(len(checked)):
        _change_schema(f"DROP INDEX meanwhile_{number}")


def _change_schema(statement: str) -> None:
    if on_postgresql():
        connection.check_constraints()  # PostgreSQL refuses to change an index while checks are deferred
    with connection.cursor() as cursor:
        cursor.execute(statement)


def unindexed(column: str) -> models.Expression:
    """An integer column, written so that SQLite does not use its index in place of a better, partial one."""
    return models.ExpressionWrapper(models.F(column) + 0, models.BigIntegerField())


class Loose(models.Func):
    """A condition that SQLite looks up in an index only if the query has no better one.

    SQLite uses just one lower and one upper bound on a key, and might otherwise choose this one.
    """

    template = "(%(expressions)s)"
    output_field = models.BooleanField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        return self.as_sql(compiler, connection, template="likely(%(expressions)s)")


class Leading(models.Func):
    """A column's equality to a number, for a query that is ordered by that column and then by id.

    Given `=` and a common value, PostgreSQL would scan in order of id, and not use the column's index.
    """

    template = "%(expressions)s"
    arg_joiner = " = "
    output_field = models.BooleanField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template="%(expressions)s])", arg_joiner=" = ANY(ARRAY[")


def resumed(rows: Rows, cursor: models.Q) -> Rows:
    """The next page's rows: those from the cursor on, with the cursor as the query's first condition.

    SQLite starts from the first bound that it finds. From any other, each page would scan up to the cursor.
    A BETWEEN wins wherever it stands, so write a range that is paged through as two comparisons.
    """
    return cast(Rows, rows.model._default_manager.filter(cursor) & rows)
