"""Real pools for the tests that need one: `pytest --pool caraway`, `caraway-full` or `htcondor`."""

import gc
import sqlite3
from contextlib import closing

import pytest
from django.db import connection

from benchmarks.pools import KINDS, running, until
from console.common.home import Home
from tests.support.blank_home import blank_home
from tests.support.paths import ROOT

PARITY = ROOT / "tests/parity"

pytest.register_assert_rewrite("tests.support.commands")
pytest_plugins = [
    "tests.support.markers",
    "tests.support.isolation",
    "tests.support.fake_pool",
    "tests.support.api_client",
    "tests.support.fake_dags",
    "tests.support.guest_kernel",
]


def pytest_addoption(parser):
    parser.addoption("--pool", choices=KINDS, default="caraway", help="the kind of pool that tests run on")


def pytest_configure(config):
    gc.set_threshold(50_000, 10, 10)  # Django makes many objects and little garbage
    config.addinivalue_line(
        "markers", "config(text): run on a pool of its own, with these configuration lines"
    )


@pytest.fixture(scope="session")
def kind(request):
    return request.config.getoption("--pool")


@pytest.fixture(scope="session", name="blank_home")
def blank_home_fixture(kind):
    """For `running(like=...)`."""
    return None if kind.startswith("htcondor") else blank_home(kind)


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """Fill SQLite's test database before Django migrates it. It is in memory for as long as it is open."""
    if connection.vendor != "sqlite":
        yield
        return
    name = connection.creation._get_test_db_name()
    with closing(sqlite3.connect(name, uri=True)) as database:
        blank = Home(blank_home("caraway")).sqlite
        with closing(sqlite3.connect(f"{blank.as_uri()}?immutable=1", uri=True)) as source:
            source.backup(database)
        yield


@pytest.fixture(scope="session")
def shared_pool(kind, blank_home):
    """Under pytest-xdist each worker has one of its own."""
    with running(kind, "NUM_CPUS = 16", blank_home) as started:
        yield started


@pytest.fixture
def pool(request, kind):
    """The shared 16-core pool, or one of the test's own under @pytest.mark.config("NUM_CPUS = 2")."""
    if kind.startswith("htcondor") and PARITY not in request.path.parents:
        pytest.skip("only the scenarios in tests/parity hold on HTCondor")
    if marker := request.node.get_closest_marker("config"):
        with running(kind, marker.args[0], request.getfixturevalue("blank_home")) as own:
            yield own
            own.check()
    else:
        shared = request.getfixturevalue("shared_pool")
        yield shared
        shared.run("condor_rm", "-all", check=False)
        until(lambda: _is_emptied(shared), 120)
        shared.check()


def _is_emptied(pool):
    """The next test must not meet jobs that are still stopping, or that leave_in_queue keeps."""
    if left := pool.rows("condor_q", "-allusers", "-af", "ProcId"):
        pool.run("condor_rm", "-all", check=False)
        pool.run("condor_rm", "-forcex", "-all", check=False)
    return not left


@pytest.fixture
def work(pool):
    return pool.scratch()
