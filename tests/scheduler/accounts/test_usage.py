import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from django.db import transaction
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from scheduler.accounts import usage
from scheduler.models import Run, UsagePeriod
from scheduler.models.usage import PERIOD
from tests.support.fake_pool import SLEEPER

HOUR = 3600
MIDNIGHT = datetime(2025, 3, 1, tzinfo=ZoneInfo("Asia/Kathmandu")).timestamp()


@pytest.fixture
def ran(grid):
    """ran(start, end) records that a job held a slot between so many seconds after MIDNIGHT."""
    grid.join(cpus=30)
    grid.submit(f"{SLEEPER}queue 30")
    grid.negotiate()
    for proc in range(30):
        grid.finish(f"1.{proc}")
    Run.objects.update(cpus=0)

    def record(start, end, cpus=1, user="ada", group=""):
        times = {"created_at": MIDNIGHT + start, "started_at": MIDNIGHT + start, "ended_at": MIDNIGHT + end}
        spare = Run.objects.filter(id=Run.objects.filter(cpus=0).first().id)
        spare.update(**times, cpus=cpus, user=user, group=group)

    return record


def hours(since, until):
    return {(it.group, it.user): it.core_hours for it in usage.report(MIDNIGHT + since, MIDNIGHT + until)}


RUNS = st.tuples(st.floats(0, 5 * HOUR), st.sampled_from([0.5, 200, 9000]), st.integers(1, 8))


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(runs=st.lists(RUNS, min_size=10, max_size=30))
@example(runs=[(0, 9000, 2), (HOUR - 0.25, 0.5, 8), (4900, 200, 3), (3 * HOUR, 9000, 1), (4 * HOUR, 200, 5)])
def test_a_report_is_the_same_however_much_has_been_summed(ran, runs):
    """A run is its start, its length in seconds, and its CPUs."""

    def reported():
        return hours(HOUR, 4 * HOUR).get(("ocean", "ada"), 0)

    with transaction.atomic():
        exact = 0
        for start, seconds, cpus in runs:
            ran(start, start + seconds, cpus, group="ocean")
            exact += cpus * max(0, min(start + seconds, 4 * HOUR) - max(start, HOUR)) / HOUR
        for summed_until in (0, 1000, 1100, 5000.5, 5000.5, 3 * HOUR, 9 * HOUR):
            usage.roll_up(MIDNIGHT + summed_until)
            assert reported() == pytest.approx(exact, abs=1e-6)
        Run.objects.update(cpus=0)  # as if they had been pruned
        assert reported() == pytest.approx(exact, abs=1e-6)
        transaction.set_rollback(True)  # all the examples share one test's fixtures


def test_a_running_job_counts_up_to_now(grid, clock):
    grid.join()
    grid.submit()
    grid.negotiate()
    Run.objects.update(created_at=time.time() - 2 * HOUR)
    usage.roll_up()
    (line,) = usage.report(0, 2**35)
    assert line.core_hours == pytest.approx(2, abs=0.02)
    assert UsagePeriod.objects.latest("starts_at").real_priority >= 0.5


def test_history_gives_the_cores_held_in_each_step(ran):
    ran(0, 3 * PERIOD, cpus=4)
    usage.roll_up(MIDNIGHT + PERIOD)
    points = usage.history(["ada"], MIDNIGHT, 2 * PERIOD, 3)["ada"]
    assert [point.cores for point in points] == pytest.approx([4, 2, 0])


def test_the_report_takes_whole_days_in_the_users_zone_and_its_csv_holds_no_formula(ran, client, outsider):
    ran(-HOUR, 25 * HOUR, cpus=2, group="ocean")
    ran(0, HOUR, user="ada")
    ran(0, HOUR / 2, user="=cmd")
    outsider.time_zone = "Asia/Kathmandu"
    outsider.save()
    client.force_login(outsider)
    day = "?first=2025-03-01&last=2025-03-01"
    assert client.get(f"/sharing/usage/{day}").context["tables"] == [
        ("User", [("ada", 49), ("=cmd", 0.5)]),
        ("Group", [("ocean", 48), ("", 1.5)]),
    ]
    assert client.get(f"/sharing/usage.csv{day}").text.splitlines() == [
        "user,group,core_hours",
        "ada,ocean,48.0000",
        "ada,,1.0000",
        "'=cmd,,0.5000",
    ]


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        ("first=2025-03-02&last=2025-03-01", "The last day is before the first"),
        ("first=01/02/2025", "Enter a valid date"),
        ("last=9999-12-31", "less than or equal to"),
    ],
)
def test_faulty_dates_are_refused(client, owner, dates, cause):
    client.force_login(owner)
    for path in ("usage/", "usage.csv"):
        assert cause in client.get(f"/sharing/{path}?{dates}").text
