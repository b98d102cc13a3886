"""A pool whose database is swapped for another, while it runs and while it is stopped."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from benchmarks.pools import until
from benchmarks.pools.caraway import CARAWAY
from tests.support.commands import RUNNING, lines_of, reaches, submit
from tests.support.rest_calls import call
from tests.system.operations.test_backups import spool_of


class EmbeddedDatabase:
    """Copies are made and put back through SQLite, as its `.backup` and `.restore` do."""

    def __init__(self, pool):
        self.live, self.folder = pool.home / "data/caraway.sqlite3", pool.scratch()

    def _copy(self, source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target, timeout=60)) as new:
            old.backup(new)

    def save(self, name):
        self._copy(self.live, self.folder / name)

    def put_back(self, name):
        self._copy(self.folder / name, self.live)


class FullDatabase:
    """Copies are other databases of the same server. No connection outlives a swap."""

    def __init__(self, pool):
        self.url = lines_of(pool.home / "data/stack.env")[0].removeprefix("DATABASE_URL=")
        self.live = psycopg.conninfo.conninfo_to_dict(self.url)["dbname"]
        self._run("CREATE DATABASE empty")

    def _run(self, *statements):
        with psycopg.connect(self.url, dbname="template1", autocommit=True) as server:
            for statement in statements:
                server.execute(statement)

    def save(self, name):
        self._run(
            f"ALTER DATABASE {self.live} ALLOW_CONNECTIONS false",
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{self.live}'",
            f"CREATE DATABASE {name} TEMPLATE {self.live}",
            f"ALTER DATABASE {self.live} ALLOW_CONNECTIONS true",
        )

    def put_back(self, name):
        self._run(f"DROP DATABASE {self.live} WITH (FORCE)", f"CREATE DATABASE {self.live} TEMPLATE {name}")


def print_in_the_spool(pool, word):
    text = f"executable = /bin/echo\narguments = {word}\nqueue"
    cluster = until(lambda: pool.api("POST", "/submissions", {"description": text})[1].get("cluster"))
    until(lambda: pool.api("GET", f"/jobs/{cluster}.0")[1].get("state") == "completed")
    return cluster


@pytest.mark.config("NUM_CPUS = 2")
def test_a_running_pool_waits_out_a_wrong_database_and_loses_nothing(pool, work, kind):
    database = (EmbeddedDatabase if kind == "caraway" else FullDatabase)(pool)
    going = submit(pool, work, "echo >> starts; until test -e gate; do sleep 0.1; done")
    reaches(pool, f"{going}.0", RUNNING)
    database.save("older")
    later = print_in_the_spool(pool, "secret")
    database.save("newest")
    spooled = spool_of(pool.home)

    for name, complaint in (("older", "older copy of the one"), ("empty", "the database is empty")):
        database.put_back(name)
        assert pool.api("POST", "/submissions", {"description": "executable = /bin/true\nqueue"})[0] == 503
        until(lambda complaint=complaint: complaint in pool.server.output())
        # A new connection may complain first. Open ones are refused once the guard has made its own check.
        until(lambda: pool.api("GET", "/pool")[0] == 503)
    refusal = pool.run(CARAWAY, *(["doctor"] if kind == "caraway" else ["worker"]), check=False)
    assert (refusal.returncode, "the database is empty" in refusal.stdout + refusal.stderr) == (1, True)
    assert spool_of(pool.home) == spooled

    (work / "gate").touch()
    database.put_back("newest")
    until(lambda: pool.api("GET", f"/jobs/{going}.0")[1].get("state") == "completed")
    assert len(lines_of(work / "starts")) == 1
    assert call(pool, "GET", f"/jobs/{later}.0/output/stdout").text == "secret\n"


@pytest.mark.once("it moves SQLite's file about")
@pytest.mark.config("NUM_CPUS = 2")
def test_a_pool_starts_on_an_older_database_only_once_an_admin_takes_over(pool):
    database = EmbeddedDatabase(pool)
    database.save("older")
    later = print_in_the_spool(pool, "secret")
    pool.stop()
    spooled = spool_of(pool.home)

    database.live.unlink()
    assert "the database is empty" in refusal_to_start(pool) and not database.live.exists()
    database.put_back("older")
    assert "older copy" in refusal_to_start(pool)
    assert spool_of(pool.home) == spooled

    assert "the pool now" in pool.manage("take-over")
    pool.start()
    new = print_in_the_spool(pool, "mine")
    assert (new > later, call(pool, "GET", f"/jobs/{new}.0/output/stdout").text) == (True, "mine\n")
    assert [path.read_text() for path in pool.home.glob("data/spool/set-aside/**/stdout")] == ["secret\n"]


def refusal_to_start(pool):
    done = pool.run(CARAWAY, "up", "--port=0", check=False, timeout=120)
    assert done.returncode == 1
    return done.stderr
