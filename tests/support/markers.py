"""Markers that decide which tests are repeated on another database, and which tests start first.

The Makefile repeats `-m "database and not once"`. A test gets the `database` marker from its fixtures,
so a new one is repeated unless it says why it need not be.
"""

import pytest

_DATABASE_FIXTURES = {
    "django_db_setup",  # without it, pytest-django refuses any query
    "client",  # a request may use the cache, which is Redis beside PostgreSQL
    "kind",  # says which pool to start
}

_MARKERS = (
    "database: uses Django's database or a pool. Write it only where no fixture shows that",
    "once(reason): uses a database, but another database or Redis could not change the result",
    "long: the file takes more than a minute, so it starts before the others",
)


def pytest_configure(config):
    for line in _MARKERS:
        config.addinivalue_line("markers", line)


def pytest_itemcollected(item):
    if _DATABASE_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("django_db"):
        item.add_marker("database")
    once = item.get_closest_marker("once")
    if once and not once.args:
        raise pytest.UsageError(f'Say why {item.nodeid} is not repeated: @pytest.mark.once("...").')


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Where workers take a file at a time, hand out the slowest first, so that no worker is left behind."""
    if not config.getoption("--slowest-first"):
        return
    long_files = {item.path for item in items if item.get_closest_marker("long")}
    pool_files = {item.path for item in items if "kind" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in long_files, item.path not in pool_files, item.path))


def pytest_addoption(parser):
    parser.addoption(
        "--slowest-first", action="store_true", help="start with `long` files, then those that use a pool"
    )
