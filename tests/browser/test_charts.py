"""The Day, Week and Month charts, measured on the screen against history of a known shape."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.browser.steps import click

pytestmark = pytest.mark.once("it is about the drawing; tests/console/overview repeats the queries")

ZONE = "Asia/Kathmandu"  # 5 h 45 min ahead of UTC
# Each span's seconds, and how its ticks are written
SPANS = {"Day": (86400, "%H:%M"), "Week": (7 * 86400, "%a"), "Month": (31 * 86400, "%-d %b")}
# 600 of 800 cores were in use, from three quarters of each span ago until half of it ago
STORE_HISTORY = """
import time
from scheduler.maintenance.samples import SPANS
from scheduler.models import Sample
for seconds, step in (SPANS[name] for name in ("day", "week", "month")):
    first = int(time.time() - seconds * 3 / 4) // step * step
    times = range(first, first + seconds // 4 + step, step)
    Sample.objects.bulk_create(Sample(step=step, at=at, cores=800, cores_used=600) for at in times)
"""


def middle_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2


def test_day_week_and_month_draw_stored_history_where_their_axes_say(pool, open_as, accessible):
    pool.manage("shell", "-c", STORE_HISTORY)
    page = open_as("tenzing")
    page.goto("/account/")
    page.get_by_label("Time zone").select_option(ZONE)
    with page.expect_response("**/time-zone/"):
        click(page, "Save time zone")
    page.goto("/")
    cores = page.locator("#charts figure").last

    for name, (seconds, pattern) in SPANS.items():
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("#charts h2")).to_have_text(f"The last {name.lower()}")
        expect(cores.locator(".chart-scale span")).to_have_text(["800", "400", "0"])
        plot = cores.get_by_role("img")
        expect(plot).to_be_visible()

        def is_filled(x, y, plot=plot):
            return plot.locator(".area").evaluate("(area, at) => area.isPointInFill(at)", {"x": x, "y": y})

        assert [is_filled(x, 50) for x in (230, 270, 480, 520)] == [False, True, True, False]
        assert [is_filled(375, y) for y in (24, 26)] == [False, True]
        expect(plot.locator("rect").first).to_contain_text("In the pool 800, In use 600")

        box = plot.bounding_box()
        ticks = cores.locator(".chart-times text").all()
        assert len(ticks) >= 4
        for tick in ticks:
            at = time.time() - seconds * (1 - (middle_of(tick) - box["x"]) / box["width"])
            # The label must come to be true within a hundredth of the width of where it stands
            near = range(int(at - seconds / 100) // 900 * 900, int(at + seconds / 100), 900)
            labels = [
                format(datetime.fromtimestamp(each, ZoneInfo(ZONE)), pattern)
                for each in [near[0] - 900, *near]
            ]
            assert tick.text_content() in labels[1:] and tick.text_content() != labels[0]
    accessible(page)
