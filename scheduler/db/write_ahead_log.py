"""SQLite's write-ahead log."""

from django.db import connection

from scheduler.db.vendor import on_postgresql

_PATIENCE_MS = 100


def drop_old_pages() -> None:
    """Make SQLite's files let go of what was just erased, which they keep until the next checkpoint.

    Writers wait while this waits for a reader, so it soon gives up. A later checkpoint then does the work.
    """
    if on_postgresql() or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {_PATIENCE_MS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
