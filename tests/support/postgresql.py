"""Private PostgreSQL and Redis servers for tests."""

import psycopg

from benchmarks.pools.pool import until
from console.launch.servers import start_servers


def start_without_fsync(home, closing):
    """Start both. The setting is kept in the database's folder, so a copy of the home has it too.

    `fsync` matters only if the machine itself crashes, which no test brings about. Without it, emptying
    the tables between tests and starting a copy take much less time.
    """
    start_servers(home, closing)
    url = home.stack_file.read_text().split()[0].removeprefix("DATABASE_URL=")
    with psycopg.connect(url, autocommit=True) as server:
        set_fsync(server, "off")


def set_fsync(server, value):
    """`server` is a psycopg connection that is in no transaction."""
    server.execute(f"ALTER SYSTEM SET fsync = {value}")
    server.execute("SELECT pg_reload_conf()")
    until(lambda: server.execute("SHOW fsync").fetchone() == (value,))
