"""An admin divides the pool, and everyone sees how it is shared and why they wait."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import click

pytestmark = pytest.mark.once("it is about the pages; tests/console/config repeats the views")

SITE = """NUM_CPUS = 8
GROUP_NAMES = ocean, ocean.deep, ice
GROUP_QUOTA_ocean = 4
GROUP_QUOTA_ocean.deep = 3
GROUP_QUOTA_ice = 2
SOLVER_LIMIT = 1
"""
SLEEPER = "executable = /bin/sleep\narguments = 600\nshould_transfer_files = NO\n"
SHARING_PAGES = ["", "users/", "limits/", "cycles/", "usage/"]
ADMIN_PAGES = [
    "",
    "settings/negotiation/",
    "settings/machines/",
    "scheduler/accountinggroup/",
    "scheduler/concurrencylimit/add/",
    "scheduler/userpriority/add/",
    "scheduler/setting/",
    "scheduler/machine/",
    "scheduler/machine/1/change/",
    "scheduler/user/1/change/",
    "scheduler/job/",
]


def figures(page, group):
    """Its quota, share, use and waiting demand."""
    return page.locator(f'[id="group-{group}"] td.number')


@pytest.mark.config(SITE)
def test_a_quota_is_previewed_takes_effect_and_is_undone_by_a_snapshot(pool, work, open_as, accessible):
    page, watcher = open_as(""), open_as("ada")
    pool.submit(f"{SLEEPER}accounting_group = ice\nqueue 6", work)
    pool.submit(f"{SLEEPER}accounting_group = ocean.deep\nconcurrency_limits = solver\nqueue 2", work)
    watcher.goto("/sharing/")
    expect(figures(watcher, "ice")).to_have_text(["2", "2", "2", "4"])

    page.goto("/admin/scheduler/configurationsnapshot/add/")
    page.get_by_label("Name").fill("Monday")
    click(page, "Save")
    page.goto("/jobs/1.5/")
    expect(page.locator("#why-waiting")).to_contain_text("Its group ice is at its quota of 2 cores")
    page.get_by_role("link", name="Change the quota").click()
    page.get_by_role("link", name="ice", exact=True).click()
    page.get_by_label("Static quota").fill("-1")
    click(page, "Save")
    expect(page.get_by_text("A quota cannot be negative.")).to_be_visible()
    page.get_by_label("Static quota").fill("4")
    click(page, "Save")
    expect(page.locator("#preview").get_by_role("row", name="ice")).to_have_text(re.compile(r"2\D+4\D+2\D+4"))
    accessible(page)
    click(page, "Save this change")
    expect(figures(watcher, "ice")).to_have_text(["4", "4", "4", "2"])

    page.goto("/admin/scheduler/configurationchange/")
    expect(page.get_by_text("+ GROUP_QUOTA_ice = 4")).to_be_visible()
    accessible(page)
    page.goto("/admin/scheduler/configurationsnapshot/")
    page.get_by_role("link", name="Restore").click()
    click(page, "Restore")
    expect(figures(watcher, "ice")).to_have_text(["2", "2", "4", "2"])

    for path in SHARING_PAGES:
        assert watcher.goto(f"/sharing/{path}").ok
        accessible(watcher)
    with watcher.expect_download() as download:
        watcher.get_by_role("button", name="CSV").click()
    assert ",ice," in download.value.path().read_text()


@pytest.mark.config(SITE)
def test_a_tag_a_fix_and_a_rule_reach_waiting_jobs(pool, work, page, accessible):
    pool.submit(f"{SLEEPER}requirements = HasMeshr\nqueue 2", work)
    page.goto("/admin/scheduler/machinetag/add/")
    page.get_by_label("Name").fill("meshing")
    page.get_by_label("Attributes").fill("HasMesher = true")
    page.get_by_label("Settings").fill("START = (")
    page.get_by_role("checkbox").check()
    click(page, "Save")
    expect(page.get_by_text("is not a valid expression")).to_be_visible()
    accessible(page)
    page.get_by_label("Settings").fill("")
    click(page, "Save")

    page.goto("/jobs/1.0/")
    expect(page.locator("#why-waiting")).to_contain_text("Did you mean HasMesher?")
    accessible(page)
    click(page, "Change HasMeshr to HasMesher")
    expect(page.locator("#why-waiting")).to_be_hidden()

    page.goto("/admin/import/")
    page.get_by_label("Text").fill("SYSTEM_PERIODIC_HOLD = JobStatus == 1\nDAEMON_LIST = MASTER")
    click(page, "Preview")
    expect(page.locator("#preview")).to_contain_text("would hold 1 job")
    expect(page.locator("#preview").get_by_role("listitem")).to_have_text("DAEMON_LIST")
    accessible(page)
    click(page, "Import")
    page.goto("/jobs/1.1/")
    expect(page.get_by_text("SYSTEM_PERIODIC_HOLD").first).to_be_visible()


def test_the_admin_pages_are_accessible(page, accessible):
    for path in ADMIN_PAGES:
        assert page.goto(f"/admin/{path}").ok
        accessible(page)
