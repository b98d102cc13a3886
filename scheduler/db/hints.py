"""Steering the query planners."""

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

_PLANS_LAST_SECONDS = 2
_plans = threading.local()


def planned_once() -> CursorWrapper:
    """A cursor for frequent statements whose best plan is the same for any values, as when they go by key.

    PostgreSQL takes longer to plan one than to run it. A plan suits the table's size, so none is kept long.
    """
    cursor = connection.cursor()
    if on_postgresql():
        if time.monotonic() > getattr(_plans, "stale_at", 0):
            with connection.wrap_database_errors:  # past Django's log, so that counts of queries stay steady
                connection.connection.execute("DISCARD PLANS")
            _plans.stale_at = time.monotonic() + _PLANS_LAST_SECONDS
        # Django's own cursor puts the values into the text, so nothing that it runs is ever prepared
        cursor.cursor = connection.Database.Cursor(connection.connection)  # type: ignore[attr-defined]
    return cursor


@contextmanager
def indexed_meanwhile(*keys: models.ForeignKey[Any, Any]) -> Iterator[None]:
    """For deleting many rows that these keys may refer to, or each would cost a reading of the keys' tables.

    Use it as the writer. A lasting index would slow every change to those tables.
    """
    checked = [key for key in keys if key.db_constraint or not on_postgresql()]  # type: ignore[attr-defined]
    for at, key in enumerate(checked):
        _define(f"CREATE INDEX meanwhile_{at} ON {key.model._meta.db_table} ({key.column})")
    yield
    for at in range(len(checked)):
        _define(f"DROP INDEX meanwhile_{at}")


def _define(statement: str) -> None:
    if on_postgresql():
        connection.check_constraints()  # it changes no index while checks are waiting for the commit
    with connection.cursor() as cursor:
        cursor.execute(statement)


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
