"""The writer's lock, locks on named work, and consistent reads that take no lock."""

from __future__ import annotations

import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from django.db import connection, transaction

from scheduler.db.vendor import on_postgresql

_WRITER_LOCK = 1  # the id of the advisory lock on PostgreSQL
_local_writer = threading.RLock()  # quicker than SQLite's own wait, which polls with ever longer sleeps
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
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITER_LOCK])
        if first_as_writer and is_outermost:
            first_as_writer()
        yield


def end_frozen_writer(silent_seconds: float) -> bool:
    """Have PostgreSQL roll back the writer, if others wait for it and it has been silent for so long.

    Returns whether it did. `idle_in_transaction_session_timeout` would miss a writer that froze in a COPY.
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
            [_WRITER_LOCK, silent_seconds],
        )
        return bool(cursor.fetchall())


@contextmanager
def one_at_a_time(name: str) -> Iterator[None]:
    """Wait until no other thread or process is doing the named work. This opens no transaction."""
    if not on_postgresql():  # the embedded stack does all such work in one process
        with _local_locks[name]:
            yield
        return
    lock_id = _WRITER_LOCK + 1 + zlib.crc32(name.encode())
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [lock_id])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [lock_id])


@contextmanager
def one_moment() -> Iterator[None]:
    """A read-only transaction: every query inside sees the same commit, and no writer waits for them."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if on_postgresql() else "BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
