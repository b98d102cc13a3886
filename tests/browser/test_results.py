"""A job's files: getting them, seeing what did not come back, and deleting them."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import SUBMISSION, click, first_job, visit

pytestmark = pytest.mark.once("it is about the pages; tests/console/files repeats the views")

PLOTTING = "mkdir plots && echo drawn > plots/a.png"


def test_a_folder_that_a_form_job_makes_is_downloaded_and_then_deleted(page, accessible):
    page.goto("/submit/")
    page.get_by_label("Command").fill(PLOTTING)
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    number = page.url.rstrip("/").rpartition("/")[2]
    expect(page.locator("#kept")).to_contain_text("kept until they are deleted")
    page.locator("#jobs tbody th a").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="plots/a.png", exact=True).click()
    assert download.value.path().read_text() == "drawn\n"

    page.goto("/account/")
    accessible(page)
    page.goto(f"/submissions/{number}/")
    page.once("dialog", lambda question: question.accept())
    click(page, f"Delete the files of #{number}")
    expect(page.locator("#kept")).to_contain_text("were deleted")


def test_the_page_of_a_submit_files_job_names_what_was_left_behind(page, queue, accessible):
    label = first_job(queue(f"shell = {PLOTTING}\nqueue"))
    visit(page, f"/jobs/{label}/")
    expect(page.locator("#left-behind")).to_contain_text("plots/a.png")
    accessible(page)
