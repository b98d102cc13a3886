"""SQLite's write-ahead log."""

from django.db import connection

from scheduler.db.vendor import on_postgresql

_TIMEOUT_MS = 100


def drop_old_pages() -> None:
    """Checkpoint and empty the log, so that secrets just erased are in none of SQLite's files.

    This blocks writers while it waits for readers, so it soon gives up. A later checkpoint does the work.
    """
    if on_postgresql() or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        (usual_timeout,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {_TIMEOUT_MS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_timeout}")
