"""The table of jobs sorts, finds and counts what it shows, and shows what tells jobs apart."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import HELD_SLEEPER, STUCK, click, row, visit

pytestmark = pytest.mark.once("it is about the pages; tests/console/jobs repeats the views")

LONG = (
    "--config /projects/ocean/experiments/2030/baseline/settings.yaml --optimiser adam --epochs 200 --quiet"
)


def test_a_running_job_sorts_by_the_run_time_that_it_shows(page, pool, queue):
    made = queue("executable = /bin/sleep\narguments = $(seconds)\nqueue seconds in (600, 1)")
    running, ended = (f"{made['cluster']}.{proc}" for proc in range(2))
    visit(page, f"/submissions/{made['id']}/")
    expect(row(page, ended)).to_contain_text("Completed")
    for order in ("ascending", "descending"):
        page.get_by_role("link", name="Run time").click()
        expect(page.locator(f"[aria-sort={order}]")).to_have_text("Run time")
    expect(page.locator("#jobs tbody th")).to_have_text([running, ended])
    pool.run("condor_rm", running)


def test_the_text_filter_finds_the_command_as_it_is_shown_and_says_how_many_match(page, pool, queue):
    made = queue(f"{STUCK}arguments = \"'Île de Ré' --seed $(Step)\"\nqueue 60")
    visit(page, f"/submissions/{made['id']}/")
    box = page.get_by_label("Text", exact=True)
    box.fill(row(page, f"{made['cluster']}.7").locator("code").inner_text())
    box.press("Enter")
    expect(page.locator("#matches")).to_have_text("1 job matches")
    box.fill("true île idle")
    box.press("Enter")
    expect(page.locator("#matches")).to_have_text("60 jobs match")
    pool.run("condor_hold", f"{made['cluster']}.59")
    expect(page.locator("#matches")).to_have_text("59 jobs match")
    click(page, "Hold")
    expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text("Hold 59 jobs?")


@pytest.mark.parametrize("width", [1280, 400])
def test_what_tells_a_sweeps_jobs_apart_is_in_view(open_as, queue, accessible, width):
    arguments = f"{LONG} /data/of/the/spring/survey/$(site).csv {LONG}"
    made = queue(f"{HELD_SLEEPER}arguments = {arguments}\nqueue site in (north, south)")
    page = open_as("", viewport={"width": width, "height": 1400})
    visit(page, f"/jobs/?submission={made['id']}")
    for name in ("north.csv", "south.csv"):
        expect(page.locator("#jobs").get_by_text(name, exact=True)).to_be_in_viewport(ratio=1)
    assert page.locator("#rows").evaluate("box => box.scrollWidth <= box.clientWidth")
    accessible(page)


def test_only_states_that_jobs_have_get_a_tab_and_no_tab_moves_as_they_change(page, pool, queue):
    made = queue(f"{HELD_SLEEPER}{STUCK}queue")
    visit(page, f"/submissions/{made['id']}/")
    tabs = page.get_by_role("group", name="State").locator("label:visible")
    expect(tabs).to_have_text(["All", "Held"])
    left = tabs.last.bounding_box()["x"]
    pool.run("condor_release", made["cluster"])
    expect(tabs).to_have_text(["All", "Held", "Idle"])
    assert tabs.nth(1).bounding_box()["x"] == left
    page.get_by_role("radio", name="Idle").check()
    expect(page).to_have_url(re.compile("state=idle"))

    visit(page, f"/submissions/{made['id']}/?state=suspended")
    expect(page.get_by_role("radio", name="Suspended")).to_be_checked()


def test_the_rarer_tabs_are_in_a_menu_until_one_is_chosen(page, pool, queue, accessible):
    made = queue(f"{HELD_SLEEPER}queue 2")
    visit(page, f"/submissions/{made['id']}/")
    states = page.get_by_role("group", name="State")
    states.get_by_text("Other").click()
    expect(states.get_by_role("button")).to_have_text(["Queue", "History"])
    pool.run("condor_rm", f"{made['cluster']}.0")
    expect(states.get_by_role("button")).to_have_text(["Queue", "History", "Removed"])
    expect(states.locator("label:visible")).to_have_text(["All", "Held"])
    accessible(page)

    states.get_by_role("button", name="Removed").click()
    expect(states.get_by_role("radio", name="Removed")).to_be_checked()
    expect(page.locator("#jobs tbody .badge")).to_have_text(["Removed"])
    expect(states.get_by_role("button")).to_have_count(0)
