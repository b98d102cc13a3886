"""The charts of the Overview and of Fair share, read back from their SVG."""

import re
import time
from datetime import datetime

import pytest
from django.utils import timezone

from console.common import chart_axes
from console.overview.pages.charts import Series, chart
from scheduler.maintenance import samples
from scheduler.models import Sample, Submitter, UsagePeriod
from scheduler.models.usage import PERIOD
from tests.support.fake_pool import SLEEPER

HOUR, DAY = 3600, 86400
NOON = 20_000 * DAY + 12 * HOUR  # of Friday 4 October 2024


def test_a_longer_span_keeps_the_mean_and_outlasts_a_shorter(grid):
    samples.take(NOON)
    grid.submit(f"{SLEEPER}queue 4")
    samples.take(NOON + 10)
    assert [idle for _, idle, *_ in samples.over(samples.SPANS["hour"], NOON + 10)] == [0, 4]
    assert [idle for _, idle, *_ in samples.over(samples.SPANS["day"], NOON + 10)] == [2]
    samples.take(NOON + 2 * 86400)
    assert {*Sample.objects.filter(at__lte=NOON + 10).values_list("step", flat=True)} == {1800, 10800}


def test_a_line_is_broken_where_no_sample_was_taken():
    drawn = chart([0, 10, 90, 100], [Series("Idle", "idle", [0, 4, 2, 2])], samples.Span(100, 10))
    assert drawn.lines[0][1] == "M0,100.0 100,0.0h0M900,50.0 1000,50.0h0"


@pytest.fixture
def at_noon(clock, ada, owner):
    """Ada's client, with the clock at NOON and her time zone UTC."""
    owner.time_zone = "UTC"
    owner.save()
    clock.now = NOON
    return ada


def tooltips(text):
    return re.findall(r'<rect x="(\d+)" width="(\d+)" height="100%"><title>(.*?)</title>', text)


@pytest.mark.parametrize("name", ["day", "week", "month"])
def test_a_chart_covers_its_whole_span_and_says_nothing_of_a_gap(at_noon, name):
    """The first half has no samples. The third quarter has 5 jobs running, and the last has 15."""
    seconds, step = samples.SPANS[name]
    times = list(range(NOON - seconds // 2, NOON + 2 * step, step))
    missed = times.pop(3)
    running = {at: 5 if at < NOON - seconds / 4 else 15 for at in times}
    Sample.objects.bulk_create(Sample(step=step, at=at, running=running[at]) for at in times)
    drawn = at_noon.get(f"/?span={name}").context["jobs_chart"]

    before, after = (re.findall(r"(\d+),([\d.]+)", part) for part in drawn.lines[-1][1].split("h0")[:-1])
    xs, ys = zip(*before, *after, strict=True)
    past = [at for at in times if at <= NOON]
    assert len(before) == 3
    assert [*map(int, xs)] == pytest.approx(
        [1000 - 1000 * (NOON - at) / seconds for at in [*past, NOON]], abs=1
    )
    assert [round(drawn.top * (1 - float(y) / 100)) for y in ys] == [*map(running.get, past), 0]
    strips = [(int(x), int(x) + int(width), tip) for x, width, tip in tooltips(drawn.tips)]
    in_gap = 1000 - 1000 * (NOON - missed - step / 2) / seconds
    assert not [tip for left, right, tip in strips if left < 500 or left < in_gap < right]
    assert strips[0][2].endswith("Running 5") and strips[-3][2].endswith("Running 15")


def test_a_tooltip_gives_the_mean_of_all_that_it_covers(at_noon):
    start = NOON - 2 * HOUR
    Sample.objects.bulk_create(Sample(step=300, at=start + 300 * n, held=3 * (n == 4)) for n in range(6))
    tip = tooltips(at_noon.get("/?span=day").text)[0][2]
    assert tip == "Fri 4 Oct 10:00 to 10:30: Idle 0, Held 0.5, Running 0"


@pytest.mark.parametrize(
    ("span", "age", "heading"),
    [
        ("hour", None, "The last 5 minutes"),
        ("hour", 600, "The last 15 minutes"),
        ("hour", 2000, "The last hour"),
        ("week", None, "The last week No samples before 2024-10-04 12:00:00"),
        ("month", 3 * DAY, "The last month No samples before 2024-10-01 12:00:00"),
    ],
)
def test_a_young_pools_heading_names_what_is_drawn(at_noon, span, age, heading):
    if age:
        Sample.objects.create(step=samples.SPANS[span].step, at=NOON - age)
    shown = re.search(r"<h2>(The last.*?)</h2>", at_noon.get(f"/?span={span}").text)[1]
    assert re.sub("<.*?>", "", shown) == heading


@pytest.mark.parametrize(
    ("zone", "start", "hours", "expected"),
    [
        ("Asia/Kathmandu", "2024-10-04 00:00", 6, {f"{6 + n:02}:00": n + 0.25 for n in range(6)}),
        # The clocks go back at 01:00 UTC on Sunday 27 October
        ("Europe/Paris", "2024-10-26 12:00", 12, {"16:00": 2, "20:00": 6, "00:00": 10}),
        ("Europe/Paris", "2024-10-26 12:00", 60, {"Sun": 10, "Mon": 35}),
        ("America/Lima", "2024-10-04 00:00", 15 * 24, {"7 Oct": 77, "14 Oct": 245}),
    ],
)
def test_ticks_stand_at_round_times_of_the_viewers_zone(zone, start, hours, expected):
    with timezone.override(zone):
        ticks = chart_axes.ticks(datetime.fromisoformat(f"{start}Z").timestamp(), hours * HOUR)
    found = {label: float(position.rstrip("%")) / 100 * hours for position, label in ticks}
    assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("span", "bars"),
    [
        ("day", ["Fri 4 Oct 06:00 to 06:30: Cores held 12", "Fri 4 Oct 06:30 to 07:00: Cores held 12"]),
        ("week", ["Fri 4 Oct 06:00 to 09:00: Cores held 4"]),
        ("month", ["Fri 4 Oct 00:00 to 12:00: Cores held 1"]),
    ],
)
def test_a_users_bars_are_the_mean_cores_of_their_periods(at_noon, span, bars):
    Submitter.objects.create(user="ada", real_priority=0.5, accounted_at=NOON, first_used_at=0)
    UsagePeriod.objects.bulk_create(
        UsagePeriod(starts_at=at, user="ada", core_seconds=12 * PERIOD, counted_at=time.time())
        for at in range(NOON - 6 * HOUR, NOON - 5 * HOUR, PERIOD)
    )
    page = at_noon.get(f"/sharing/users/?span={span}")
    assert [tip for _, _, tip in tooltips(page.text) if not tip.endswith(" 0")] == bars
    drawn = page.context["chosen"]["chart"]
    heights = [drawn.top * (1 - float(y) / 100) for y in re.findall(r"V([\d.]+)h", drawn.bars)]
    assert heights == pytest.approx([float(bar.split()[-1]) for bar in bars])
