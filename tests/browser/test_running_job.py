"""Looking into a running job from its page."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import first_job, visit
from tests.support.commands import script

pytestmark = pytest.mark.once("tests/system/files/test_reads.py repeats the reads")


def test_a_running_jobs_processes_are_listed_and_its_files_viewed_and_downloaded(
    page, queue, work, accessible
):
    body = "mkdir notes; echo '<b>rye</b>' > 'notes/a #1.html'; echo begun; exec sleep 600"
    label = first_job(queue(f"executable = {script(work / 'job.sh', body)}\nqueue"))
    visit(page, f"/jobs/{label}/")
    expect(page.get_by_role("region", name="Standard output")).to_have_text("begun")
    expect(page.get_by_role("region", name="Processes")).to_contain_text("sleep 600")
    page.get_by_role("button", name="notes/").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download a #1.html").click()
    assert download.value.path().read_text() == "<b>rye</b>\n"
    accessible(page)
    page.get_by_role("button", name="a #1.html").click()
    expect(page.get_by_role("region", name="Contents")).to_have_text("<b>rye</b>")
