"""Swapping a pool's database, for a while, for an empty one or for a copy from the pool's start."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psycopg

from benchmarks.pools import CarawayPool, until


class EmbeddedDatabase:
    def __init__(self, pool: CarawayPool) -> None:
        self._pool = pool
        self._file = pool.home / "data/caraway.sqlite3"
        self._older = pool.scratch() / "older"
        self._aside = pool.scratch()
        with closing(sqlite3.connect(self._file)) as live, closing(sqlite3.connect(self._older)) as copy:
            live.backup(copy)

    @contextmanager
    def swapped(self, for_older: bool) -> Iterator[None]:
        """Kill the server and start it on the wrong database, and afterwards on its own again."""
        server = self._pool.server
        files = f"{self._file.name}*"
        server.kill()
        for file in self._file.parent.glob(files):
            file.rename(self._aside / file.name)
        if for_older:
            shutil.copy(self._older, self._file)
        server.start()
        until(lambda: not server.alive or self._pool.run("condor_q", check=False).returncode == 0, 120)
        yield
        server.kill()
        for file in self._file.parent.glob(files):
            file.unlink()
        for file in self._aside.iterdir():
            file.rename(self._file.with_name(file.name))
        server.start()


class FullDatabase:
    def __init__(self, pool: CarawayPool) -> None:
        self._url = (pool.home / "data/stack.env").read_text().split()[0].removeprefix("DATABASE_URL=")
        self._name = psycopg.conninfo.conninfo_to_dict(self._url)["dbname"]
        self._with_nobody_connected(
            f"CREATE DATABASE older TEMPLATE {self._name}",
            f"ALTER DATABASE {self._name} ALLOW_CONNECTIONS true",
        )

    def _with_nobody_connected(self, *statements: str) -> None:
        with psycopg.connect(self._url, dbname="template1", autocommit=True) as server:
            server.execute(f"ALTER DATABASE {self._name} ALLOW_CONNECTIONS false")
            ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            until(lambda: not server.execute(ending, [self._name]).fetchall(), 120, 0.1)
            for statement in statements:
                server.execute(statement)

    @contextmanager
    def swapped(self, for_older: bool) -> Iterator[None]:
        """Swap the database while web, worker and beat keep running."""
        self._with_nobody_connected(
            f"ALTER DATABASE {self._name} RENAME TO own",
            f"CREATE DATABASE {self._name} TEMPLATE {'older' if for_older else 'template0'}",
        )
        yield
        self._with_nobody_connected(
            f"DROP DATABASE {self._name} WITH (FORCE)",
            f"ALTER DATABASE own RENAME TO {self._name}",
            f"ALTER DATABASE {self._name} ALLOW_CONNECTIONS true",
        )
