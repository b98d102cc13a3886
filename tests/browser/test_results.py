"""A job's files: getting them, seeing what did not come back, and deleting them."""

import zipfile

import pytest
from playwright.sync_api import expect

from tests.browser.steps import SUBMISSION, click, confirm, first_job, visit
from tests.support.commands import script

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
    click(page, f"Delete the files of #{number}")
    confirm(page, "Delete")
    expect(page.locator("#kept")).to_contain_text("were deleted")


def test_the_page_of_a_submit_files_job_names_what_was_left_behind(page, queue, accessible):
    label = first_job(queue(f"shell = {PLOTTING}\nqueue"))
    visit(page, f"/jobs/{label}/")
    expect(page.locator("#left-behind")).to_contain_text("plots/a.png")
    accessible(page)


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_the_files_card_has_outputs_that_were_written_on_the_access_point(page, pool, work, transfer):
    script(work / "job.sh", "echo 42 > answer.txt")
    cluster = pool.submit(f"executable = job.sh\nshould_transfer_files = {transfer}\nqueue", work)
    visit(page, f"/jobs/{cluster}.0/")
    with page.expect_download() as download:
        page.get_by_role("link", name="answer.txt").click()
    assert download.value.path().read_text() == "42\n"
    expect(page.locator(".files li")).to_have_count(1)


def test_the_zips_folders_are_named_by_what_tells_the_jobs_apart(page, queue):
    made = queue("executable = /bin/echo\narguments = fit --tree $(tree)\nqueue tree in (oak, elm)")
    visit(page, f"/submissions/{made['id']}/")
    expect(page.locator("#total-completed")).to_have_text("2 completed")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download outputs").click()
    with zipfile.ZipFile(download.value.path()) as outputs:
        assert outputs.namelist() == [
            f"{made['cluster']}.{name}/stdout" for name in ("0_tree-oak", "1_tree-elm")
        ]


def test_a_progress_line_is_overwritten_as_it_is_followed_and_downloaded_whole(page, queue, work):
    gate = f"until [ -e {work}/go ]; do sleep 0.1; done"
    program = script(work / "job.sh", rf"printf 'start\r\n1 of 3\r2 of 3\r'; {gate}; printf '3 of 3\ndone\n'")
    label = first_job(queue(f"executable = {program}\nqueue"))
    visit(page, f"/jobs/{label}/")
    output = page.get_by_role("region", name="Standard output")
    expect(output).to_have_text("start 2 of 3")
    (work / "go").touch()
    expect(output).to_have_text("start 3 of 3 done")
    with page.expect_download() as download:
        page.get_by_label("Download standard output").click()
    assert download.value.path().read_bytes() == b"start\r\n1 of 3\r2 of 3\r3 of 3\ndone\n"
