"""Needs attention, and the ways out that it leads to."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import STUCK, click, confirm, first_job, visit
from tests.support.commands import HELD, IDLE, read

pytestmark = pytest.mark.once("it is about the pages; tests/console and tests/scheduler repeat the rest")


def line(page, text):
    return page.locator("#attention li", has_text=text)


def test_what_is_past_five_of_a_kind_is_counted_and_a_click_away(page, queue, accessible):
    for number in range(7):
        queue(f"{STUCK}queue", f"picky {number}")
    visit(page, "/")
    page.get_by_role("link", name="Submissions with jobs that can never run: 2 more").click()
    expect(line(page, "can never run as things stand")).to_have_count(7)
    accessible(page)


def test_release_leaves_the_holds_of_other_users_alone(page, open_as, pool, queue):
    own = first_job(queue(f"{STUCK}queue"))
    pool.run("condor_hold", own)
    hers = open_as("ada")
    hers.goto("/")
    headers = {"X-CSRFToken": next(it["value"] for it in hers.context.cookies() if it["name"] == "csrftoken")}
    made = hers.request.post("/api/v1/submissions", data={"description": f"{STUCK}queue"}, headers=headers)
    label = first_job(made.json())
    assert hers.request.post(f"/api/v1/jobs/{label}/hold", data={}, headers=headers).ok

    visit(page, "/")
    click(line(page, "1 job held on request"), "Release")
    confirm(page, "Release")
    expect(line(page, "1 job held on request")).to_have_count(0)
    expect(line(page, "1 job of ada held on request")).to_be_visible()
    assert [read(pool, job, "JobStatus") for job in (own, label)] == [[IDLE], [HELD]]


@pytest.mark.config("NUM_CPUS = 2\nMEMORY = 1024")
def test_a_fix_suits_a_job_to_the_machines_that_are_left_and_a_gone_one_is_removed(page, pool, queue):
    agent = pool.add_agent("gone")
    large = {"TAG_SETTINGS_large": "NUM_CPUS = 32", "TAG_MACHINES_large": "gone"}
    assert pool.api("PATCH", "/configuration", {"knobs": large})[0] == 200
    agent.kill()
    visit(page, "/")
    expect(line(page, "The machine gone is not answering")).to_be_visible()

    made = queue("executable = /bin/true\nrequest_cpus = 64\nrequest_memory = 9GB\nmax_idle = 1\nqueue 3")
    visit(page, f"/jobs/{first_job(made)}/")
    expect(page.get_by_role("button", name="Ask for 2 cores and 1 GB of memory")).to_be_visible()
    click(page, "Do that for all 3 like it")
    assert pool.api("GET", f"/submissions/{made['id']}/wait?timeout=100")[1]["finished_at"]

    visit(page, "/")
    click(line(page, "The machine gone"), "Remove")
    confirm(page, "Remove")
    expect(page.locator("#all-well")).to_be_visible()
    visit(page, "/machines/gone/")
    expect(page.locator("#removed")).to_be_visible()
    agent.start()
    expect(page.locator("#machine-head")).to_contain_text("Online")
