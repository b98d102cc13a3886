"""Every page, in a browser. This is not marked `once`, so that the full stack serves and pushes each too."""

from urllib.parse import urlsplit

import pytest
from django.urls import get_resolver, resolve
from playwright.sync_api import expect

from tests.browser.steps import SUBMISSION, visit

SITE = "NUM_CPUS = 2\nGROUP_NAMES = ice\nGROUP_QUOTA_ice = 2\nSOLVER_LIMIT = 2"
HELD = """executable = /bin/sh
arguments = "-c 'echo drilling; sleep 600'"
accounting_group = ice
concurrency_limits = solver
hold = true
queue"""
# What comes to be on each live page when job 1.0 starts
PUSHED = {
    "/": "#now-running .figure:text-is('1')",
    "/attention/?kind=held": "main .empty",
    "/submissions/": "#submission-1 .badge.running",
    "/submissions/1/": "#jobs .badge.running",
    "/jobs/": "#jobs .badge.running",
    "/jobs/1.0/": "samp:has-text('drilling')",
    "/jobs/1.0/attributes/": "#state .badge.running",
    "/jobs/1.0/terminal/": "#another-terminal",
    "/interactive/": "#app-terminal:has-text('3 h')",  # which follows a knob, since that job is no app
    "/machines/": ".slot-map .running",
    "/machines/{machine}/": "#machine .badge.running",
    "/slots/": "#slots .badge.running",
    "/sharing/": "#group-ice .gauge rect.running[width='100.00%']",
    "/sharing/users/": "#table-of-users td:nth-of-type(4):text-is('2')",
    "/sharing/limits/": "#limit-solver tbody tr",
    "/sharing/cycles/": "#cycles td:nth-of-type(2):text-is('1')",
    "/status/": "#table-of-tasks tr:has-text('negotiate') td:nth-of-type(2):not(:text-is('{cycles}'))",
}
NOT_LIVE = ["/account/", "/search/?q=ice", "/sharing/usage/", "/submit/dag/", "/api/v1/docs", "/admin/"]
OVERFLOWING_TABLES = """() => [...document.querySelectorAll(".scroll:has(> table)")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.innerText)"""


def live_views(patterns):
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from live_views(pattern.url_patterns)
        elif hasattr(pattern.callback, "live"):
            yield pattern.callback


def test_every_live_page_is_listed():
    listed = {resolve(urlsplit(address).path.format(machine="node1")).func for address in PUSHED}
    assert listed == set(live_views(get_resolver().url_patterns))


@pytest.mark.config(SITE)
def test_every_page_opens_and_each_live_one_follows_a_job_and_fits_a_phone(pool, page, queue):
    queue(f"request_cpus = 2\n{HELD}")
    (machine,) = pool.rows("condor_status", "-af", "Machine")
    awaited = []
    for address, selector in PUSHED.items():
        tab = page.context.new_page()
        tab.set_viewport_size({"width": 390, "height": 800})
        visit(tab, address.format(machine=machine))
        if address == "/status/":
            cycles = tab.locator("#table-of-tasks tr", has_text="negotiate").locator("td").nth(1)
            selector = selector.format(cycles=cycles.inner_text())
        else:
            expect(tab.locator(selector)).to_have_count(0)
        awaited.append(tab.locator(selector).first)

    pool.run("condor_release", "1.0")
    pool.api("PUT", "/config/INTERACTIVE_DEFAULT_TIME", {"value": "10800"})
    for element in awaited:
        expect(element).to_be_attached(timeout=300_000)  # the pages share one budget for rendering
        assert element.page.evaluate(OVERFLOWING_TABLES) == [], element.page.url
        element.page.close()

    for address in NOT_LIVE:
        assert page.goto(address).ok, address
    pool.run("condor_rm", "1.0")
    page.goto("/submit/")
    page.get_by_label("Command").fill("/bin/echo thawed")
    page.locator("#queue").click()
    page.wait_for_url(SUBMISSION)
    page.goto("/jobs/2.0/")
    expect(page.get_by_role("region", name="Standard output")).to_have_text("thawed")
