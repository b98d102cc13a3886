"""The buttons that act on all the jobs that match."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import HELD_SLEEPER, click, confirm, visit
from tests.support.commands import statuses

pytestmark = pytest.mark.once("it is about the dialog's scripts; tests/console/jobs repeats the views")


@pytest.fixture
def five(queue):
    return queue(f"{HELD_SLEEPER}queue 5")


@pytest.mark.parametrize("address", ["/jobs/?state=queue", "/submissions/{id}/"])
def test_the_action_takes_the_filter_as_typed_and_never_a_faulty_one(page, pool, five, address, accessible):
    visit(page, address.format(**five))
    box, dialog = page.get_by_label("Constraint"), page.get_by_role("dialog")

    box.fill("ProcId <")
    click(page, "Remove")
    expect(page.locator("#filter-error")).to_contain_text("ProcId <")
    expect(dialog).to_be_hidden()

    box.fill("ProcId < 2")
    click(page, "Remove")
    expect(dialog.get_by_role("heading")).to_have_text("Remove 2 jobs?")
    expect(dialog).to_contain_text("ProcId < 2")
    expect(page.locator("#jobs tbody tr")).to_have_count(2)
    accessible(page)
    confirm(page, "Remove")
    expect(page.locator("#notices")).to_contain_text("Removed 2 jobs.")
    assert len(statuses(pool, five["cluster"])) == 3


def test_a_submissions_page_reaches_no_other_submission(page, queue, five):
    queue(f"{HELD_SLEEPER}queue 3")
    visit(page, f"/submissions/{five['id']}/")
    click(page, "Remove")
    expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text("Remove 5 jobs?")


def test_a_date_counts_however_the_address_spells_it_and_a_half_typed_one_stops_the_action(page, five):
    visit(page, "/jobs/?since=2020-01-01")
    click(page, "Remove")
    expect(page.get_by_role("dialog")).to_contain_text("2020-01-01 00:00")
    confirm(page, "Cancel")
    since = page.get_by_label("Submitted from")
    since.fill("")
    since.press_sequentially("01")
    click(page, "Remove")
    expect(since).to_be_focused()
    expect(page.get_by_role("dialog")).to_be_hidden()
