"""An admin finds a page by task, sees a change before it is made, and can use whatever they have named."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import click, first_job

pytestmark = pytest.mark.once("it is about the pages; tests/console/config repeats the views")

RULE = "SUBMIT_REQUIREMENT_Sane"


@pytest.fixture
def knobs(pool):
    """knobs() is all that is set on the shared pool. What a test adds is taken out again."""

    def read():
        return pool.api("GET", "/configuration")[1]["knobs"]

    before = read()
    yield read
    pool.api("PATCH", "/configuration", {"knobs": dict.fromkeys(read()) | before})


def test_the_front_page_is_by_task_with_the_raw_records_behind_one_link(page):
    page.goto("/admin/scheduler/")
    tasks = ["People", "Machines", "Fair share", "Rules", "Other pools", "Configuration"]
    expect(page.get_by_role("heading", level=2)).to_have_text(tasks)
    events = page.get_by_role("link", name="Events", exact=True)
    expect(events).to_have_count(0)
    page.get_by_role("link", name="Raw records").click()
    events.click()
    expect(page.get_by_role("navigation", name="Breadcrumbs")).to_have_text("Admin site / Raw records")
    menu = page.get_by_role("navigation", name="Admin site")
    expect(menu.get_by_role("heading")).to_have_text(tasks)
    expect(menu.locator("[aria-current]")).to_have_text("Raw records")
    expect(events).to_have_count(0)


def test_a_limit_with_a_hyphen_in_its_name_can_be_used(page, queue, knobs):
    page.goto("/admin/scheduler/concurrencylimit/add/")
    page.get_by_label("Name", exact=True).fill("ansys-cfd")
    page.get_by_label("Size").fill("0")
    click(page, "Save")
    expect(page.get_by_text("was added successfully")).to_be_visible()
    job = first_job(queue("executable = /bin/true\nconcurrency_limits = ansys-cfd\nqueue"))
    page.goto(f"/jobs/{job}/")
    expect(page.locator("#why-waiting")).to_contain_text("ansys-cfd")


def test_a_site_rule_is_neither_changed_nor_deleted_without_its_preview(pool, page, knobs):
    rule = {"SUBMIT_REQUIREMENT_NAMES": "Sane", RULE: "true", f"{RULE}_IS_WARNING": "true"}
    pool.api("PATCH", "/configuration", {"knobs": rule})
    preview = page.locator("#preview")
    page.goto("/admin/scheduler/siterule/")
    page.get_by_role("link", name=RULE).click()
    page.get_by_label("Warn only").uncheck()
    click(page, "Save")
    expect(preview).to_contain_text(f"{RULE} would refuse")
    page.get_by_label("Expression").fill("RequestCpus < 999")
    click(page, "Save this change")
    expect(preview).to_contain_text("This is not the change that you previewed")
    assert knobs().items() >= rule.items()
    click(page, "Save this change")

    page.get_by_role("combobox").select_option("delete_selected")
    expect(page.get_by_role("button", name="Go")).to_be_disabled()
    page.get_by_role("row", name=RULE).get_by_role("checkbox").check()
    click(page, "Go")
    expect(preview).to_contain_text(f"- {RULE} = RequestCpus < 999")
    click(page, "Delete")
    expect(page.get_by_text("There are no site rules.")).to_be_visible()
