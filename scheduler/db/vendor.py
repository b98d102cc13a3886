"""Which database this is."""

from django.db import connection


def on_postgresql() -> bool:
    return connection.vendor == "postgresql"
