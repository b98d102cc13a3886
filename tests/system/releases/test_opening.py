"""The pools that releases have stored beside this file. Never change one: add a migration instead."""

import getpass
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.pools import until
from benchmarks.pools.caraway import CARAWAY, caraway_pool
from benchmarks.pools.pool import clean_environment
from tests.support.commands import archived
from tests.support.rest_calls import call
from tests.system.releases.store import ADMIN, SECRETS, write_secrets

SORTED = "caraway\ndill\nfennel\n"
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/database.sql"))


def unpack(release, kind, home):
    """The embedded stack takes the files as they were left, and the full one their backup."""
    if kind == "caraway":
        write_secrets(home)
        shutil.copytree(release / "spool", home / "data/spool")
        with closing(sqlite3.connect(home / "data/caraway.sqlite3")) as database:
            database.executescript((release / "database.sql").read_text())
    else:
        command = [CARAWAY, "restore", release / "backup.zip", "--home", home, "--full"]
        subprocess.run(command, env=clean_environment(), check=True)
    shutil.copy(release / "journal", home / "data/agent/results")


def test_some_release_is_stored():
    assert RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_stored_pool_opens_and_carries_on(release, kind, reachable_folder):
    unpack(release, kind, home := reachable_folder / "home")
    with caraway_pool(kind, home, None) as pool:
        assert pool.token == SECRETS["admin-token"]
        assert pool.rows("condor_config_val", "MAX_JOBS_PER_OWNER") == ["4321"]
        assert archived(pool, "3.0", "ExitCode", "NumJobStarts") == ["7", "1"]

        pool.api("PATCH", f"/users/{ADMIN}", {"unix_account": getpass.getuser()})
        pool.run("condor_release", "2.0", "6.0")
        until(lambda: not pool.rows("condor_q", "-af", "ClusterId"), 120)
        for path in ("1.0/files/sorted", "2.0/files/sorted", "6.0/output/stdout"):
            assert call(pool, "GET", f"/jobs/{path}").text == SORTED
        assert archived(pool, "4.0", "ExitCode") == ["0"]
        pool.check()
