"""Fixtures that keep a test's result independent of the machine's speed and of earlier tests."""

import time

import pytest
from django.core.cache import cache
from hypothesis import HealthCheck, Phase
from hypothesis import settings as hypothesis_settings

from console.accounts import sign_in_limit
from console.common import rate_limit

# Time limits after which a loop returns a partial result. They are lifted, and a test of one sets its own.
BUDGETS = (
    "console.jobs.pages.bulk.STEP_SECONDS",
    "console.jobs.search.STEP_SECONDS",
    "scheduler.operations.config.preview.SCAN_SECONDS",
    "scheduler.dags.engine._TIME_SLICE_SECONDS",
    "scheduler.remote.grid.manager.TRANSFER_QUEUE_SECONDS",
    "scheduler.jobs.queries.PAGE_SECONDS",
    "scheduler.notifications.delivery._TIME_SLICE_SECONDS",
    "scheduler.maintenance.retention.TIME_SLICE_SECONDS",
)

hypothesis_settings.register_profile(
    "steady",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
hypothesis_settings.register_profile(  # for tools/mutate.py
    "unshrunk", hypothesis_settings.get_profile("steady"), phases=[Phase.explicit, Phase.generate]
)
hypothesis_settings.load_profile("steady")


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """Lift the time limits, and forget what earlier tests left in caches and rate limits."""
    for budget in BUDGETS:
        monkeypatch.setattr(budget, 600)
    monkeypatch.setattr(rate_limit, "_paid_until", {})
    cache.clear()
    sign_in_limit._own_counts.clear()


@pytest.fixture(autouse=True)
def prefetch_only_by_a_fixed_clock(request, monkeypatch):
    """Jobs are prefetched if the last one was quick, which without `clock` depends on the machine's load."""
    if "clock" not in request.fixturenames:
        monkeypatch.setattr("scheduler.execution.prefetch.QUEUE_SECONDS", 0)


@pytest.fixture(autouse=True)
def spool_folder(settings, tmp_path_factory):
    """An empty spool. Its folders are named by ids, and each test's ids start again."""
    settings.MEDIA_ROOT = tmp_path_factory.mktemp("spool")
    return settings.MEDIA_ROOT


def rounds(most=1000):
    """In place of `while True`, so that work which never settles fails its test and does not hang."""
    yield from range(most)
    pytest.fail(f"Still not done after {most:,} rounds.")


class Clock:
    def __init__(self):
        self.now = time.time()

    def read(self):
        self.now += 1e-6  # so that what happens later has a later time
        return self.now

    def move(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """`time.time()` stands still until the test moves it. A ClassAd's `time()` is still the real one."""
    clock = Clock()
    monkeypatch.setattr(time, "time", clock.read)
    return clock
