"""The table of jobs, and the page of one."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import HELD_SLEEPER, STUCK, click, confirm, first_job, row, visit
from tests.support.commands import read, script

pytestmark = pytest.mark.once("it is about the pages' scripts; tests/console/jobs repeats the views")


def test_filter_sort_add_a_column_export_and_act_on_all_that_match(page, pool, queue):
    made = queue(f"{STUCK}+Size = 1000 - $(Process)\nqueue 120")
    cluster, rows = made["cluster"], page.locator("#jobs tbody tr")
    pool.run("condor_hold", f"{cluster}.119")
    visit(page, f"/submissions/{made['id']}/")
    box = page.get_by_label("Constraint")

    box.fill("Size <")
    box.press("Enter")
    expect(page.locator("#filter-error")).to_contain_text("Size <")
    expect(rows).to_have_count(50)
    assert "constraint" not in page.url

    box.fill("Size <= 940")
    page.get_by_text("More filters").click()
    page.get_by_label("More columns").fill("Size")
    click(page, "Filter")
    expect(rows.first).to_have_id(f"job-{cluster}.60")
    expect(page.locator("#filter-error")).to_be_empty()
    pool.run("condor_hold", f"{cluster}.60")
    expect(rows.first).to_contain_text("Held")  # pushes follow the new filter

    page.get_by_role("link", name="Size", exact=True).click()
    expect(rows.first).to_contain_text("881")
    with page.expect_download() as download:
        page.get_by_label("Export as CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 61

    click(page, "Hold")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading")).to_have_text("Hold 60 jobs?")
    confirm(page, "Hold")
    expect(dialog.get_by_role("heading")).to_have_text("Held 58 of 60 jobs")
    expect(dialog.locator("tbody tr")).to_have_text(re.compile(r"2\s*Cannot hold a job that is held"))
    expect(page.locator("#total-held")).to_have_text("60 held")


def test_long_work_goes_on_by_itself_and_shows_its_progress(page, queue):
    made = queue(f"{HELD_SLEEPER}queue 12000")
    visit(page, f"/submissions/{made['id']}/")
    click(page, "Remove all")
    page.evaluate(
        """new MutationObserver(() => window.progressed ||= Boolean(dialog.querySelector(".bar")))
           .observe(dialog, {childList: true, subtree: true})"""
    )
    confirm(page, "Remove")
    expect(page.locator("#notices")).to_contain_text("Removed 12,000 jobs.", timeout=120_000)
    expect(page.locator("#total-removed")).to_have_text("12,000 removed")
    assert page.evaluate("window.progressed")


def test_output_is_followed_and_the_job_is_steered_from_its_page(page, pool, queue, work):
    gate = f"touch {work}/printed; until [ -e {work}/go ]; do sleep 0.1; done"
    steps = ["seq 20000", gate, r"printf 'café \033[31mred\0'"]
    program = script(work / "job.sh", "\n".join([*steps, "sleep 600"]))
    label = first_job(queue(f"executable = {program}\nqueue"))
    until((work / "printed").exists)  # or the page would follow it from its first line
    visit(page, f"/jobs/{label}/")
    output, state = page.get_by_role("region", name="Standard output"), page.locator("#state")
    expect(output).to_contain_text("19999 20000")
    (work / "go").touch()
    expect(output).to_contain_text("20000 café red\N{SYMBOL FOR NULL}")
    output.get_by_role("button", name="Show earlier").click()
    expect(output).to_contain_text("1 2 3 4")
    assert output.text_content().split("\n")[:-1] == [str(number) for number in range(1, 20001)]

    def choose(name):
        page.locator("#more summary").click()
        click(page, name)

    choose("Suspend")
    expect(state).to_have_text("Suspended")
    click(page, "Continue")
    expect(state).to_have_text("Running")
    choose("Change priority")
    page.get_by_role("spinbutton", name="Priority").fill("7")
    confirm(page, "Set priority")
    expect(page.locator("#story")).to_contain_text("7 in place of 0")
    choose("Vacate")
    expect(page.locator("#runs tbody tr")).to_have_text([re.compile("Running"), re.compile("Stopped")])


def test_attributes_are_searched_checked_and_edited_by_keyboard(page, pool, queue):
    label = first_job(queue(f"{HELD_SLEEPER}+Size = 4\nqueue"))
    visit(page, f"/jobs/{label}/attributes/")
    page.get_by_label("Search the attributes").fill("size = 4")
    expect(page.locator("#attributes tbody tr")).to_have_count(1)
    page.get_by_label("Edit Size").press("Enter")
    expect(page.get_by_role("dialog").get_by_label("Value")).to_be_focused()
    page.keyboard.press("End")
    page.keyboard.type("0 +")
    expect(page.locator("#checked .error-text")).to_be_visible()
    page.keyboard.type(" 2")
    expect(page.locator("#checked")).to_contain_text("comes to 42")
    page.keyboard.press("Enter")
    expect(page.locator("#attribute-Size")).to_contain_text("40 + 2")
    assert read(pool, label, "Size") == ["42"]


def test_another_user_sees_a_summary_row_and_no_more(open_as, queue):
    made = queue(f"{HELD_SLEEPER}arguments = a-secret\nqueue")
    page, label = open_as("ada"), first_job(made)
    visit(page, f"/submissions/{made['id']}/")
    expect(row(page, label)).to_contain_text("Held")
    assert "a-secret" not in page.content()
    expect(page.get_by_role("button", name="Remove")).to_have_count(0)
    page.goto(f"/jobs/{label}/")
    expect(page.locator("main")).to_contain_text("belongs to another user")
