"""The counters from which tables take their ids."""

from django.db import connection

from scheduler.db.vendor import on_postgresql


def last_id(table: str) -> int:
    """The highest id that the table has given out, even if that row is gone."""
    counter = (
        "pg_sequence_last_value(pg_get_serial_sequence(%s, 'id'))"
        if on_postgresql()
        else "(SELECT seq FROM sqlite_sequence WHERE name = %s)"
    )
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {counter}, (SELECT MAX(id) FROM {table})", [table])
        return max(int(found or 0) for found in cursor.fetchone())


def continue_after(table: str, last: int) -> None:
    """Make the table give out ids from `last + 1` on."""
    with connection.cursor() as cursor:
        if on_postgresql():
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last])
        else:
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last])
