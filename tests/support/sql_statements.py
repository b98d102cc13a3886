"""The SQL that a piece of work runs. Django's own log of queries has no text for a prepared one."""

from contextlib import contextmanager

from django.db import connection


@contextmanager
def statements():
    seen = []

    def record(execute, sql, *rest):
        seen.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(record):
        yield seen
