from console.overview.pages.charts import Series, chart
from scheduler.maintenance import samples
from scheduler.models import Sample
from tests.support.fake_pool import SLEEPER

NOON = 20_000 * 86400 + 43200


def test_a_longer_span_keeps_the_mean_and_outlasts_a_shorter(grid):
    samples.take(NOON)
    grid.submit(f"{SLEEPER}queue 4")
    samples.take(NOON + 10)
    assert [idle for _, idle, *_ in samples.over(samples.SPANS["hour"], NOON + 10)] == [0, 4]
    assert [idle for _, idle, *_ in samples.over(samples.SPANS["day"], NOON + 10)] == [2]
    samples.take(NOON + 2 * 86400)
    assert {*Sample.objects.filter(at__lte=NOON + 10).values_list("step", flat=True)} == {1800, 10800}


def test_a_line_is_broken_where_no_sample_was_taken():
    drawn = chart([0, 10, 90, 100], [Series("Idle", "idle", [0, 4, 2, 2])], start=0, gap=30)
    assert drawn.lines[0][1] == "M0,100.0 100,0.0h0M900,50.0 1000,50.0h0"
