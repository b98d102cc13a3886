"""Taking turns: the writer's lock, locks on named work, and reading with none."""

from __future__ import annotations

import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from django.db import connection, transaction

from scheduler.db.vendor import on_postgresql

_WRITER = 1
_local_writer = threading.RLock()  # SQLite's own wait polls, with ever longer sleeps
_local_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

first_as_writer: Callable[[], None] | None = None
"""Called in each writer's transaction, before anything else is read or written."""


@contextmanager
def writing() -> Iterator[None]:
    """A transaction as the pool's only writer. Keep it short: plan, expand and evaluate outside."""
    is_outermost = not connection.in_atomic_block
    with nullcontext() if on_postgresql() else _local_writer, transaction.atomic():
        if on_postgresql():
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITER])
        if first_as_writer and is_outermost:
            first_as_writer()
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
    if not on_postgresql():  # the embedded stack does all such work in one process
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


@contextmanager
def one_moment() -> Iterator[None]:
    """Every query inside sees the same commit, and no writer waits for them."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if on_postgresql() else "BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
