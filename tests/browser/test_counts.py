"""A state has one word, and a count one meaning, on every page."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.browser.steps import STUCK, first_job, row, visit
from tests.support.commands import populate

pytestmark = pytest.mark.once("it is about the pages; tests/console/test_counts.py repeats the queries")

SLEEPER = "executable = /bin/sleep\narguments = 600\n"


def test_a_failed_job_is_failed_to_other_users_and_in_exports(open_as, queue):
    submission = queue("executable = /bin/false\nqueue")
    label = first_job(submission)
    page = open_as("ada")
    visit(page, f"/submissions/{submission['id']}/")
    expect(row(page, label)).to_contain_text("Failed")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    assert f"{label},failed," in download.value.path().read_text()


def test_removed_and_waiting_jobs_are_not_done_and_fill_no_bar(pool, page, queue):
    submission = queue("executable = /bin/true\nhold = true\nqueue 4")
    visit(page, "/submissions/")
    its_row = page.locator(f"#submission-{submission['id']}")
    expect(its_row).to_contain_text("0 of 4 done, 4 held")
    expect(its_row.locator(".bar rect")).to_have_count(0)
    pool.run("condor_release", first_job(submission))
    expect(its_row).to_contain_text("1 of 4 done, 3 held")
    pool.run("condor_rm", submission["cluster"])
    expect(its_row).to_contain_text(re.compile("Partly removed.*1 of 4 done, 3 removed", re.S))
    expect(its_row.locator(".bar rect")).to_have_attribute("width", "25.00%")


def test_the_overview_the_tabs_and_fair_share_count_the_same_jobs(pool, work, page, queue):
    populate(work, {"flow.dag": "JOB nap nap.sub\n", "nap.sub": f"{SLEEPER}queue 2\n"})
    pool.run("condor_submit_dag", "flow.dag", cwd=work)
    queue(f"{STUCK}max_idle = 2\nqueue 5")
    start_time = f"deferral_time = {int(time.time()) + 9000}\ndeferral_prep_time = 10000\n"
    deferred = first_job(queue(f"{SLEEPER}{start_time}nice_user = true\nqueue"))

    for state, count in (("running", 2), ("idle", 6)):
        visit(page, "/")
        expect(page.locator("#now-cores")).to_contain_text("3 of 16")  # so the deferred job has its slot
        expect(page.locator(f"#now-{state} .figure")).to_have_text(str(count))
        page.locator(f"#now-{state}").click()
        expect(page.locator("#jobs tbody .badge")).to_have_text([state.capitalize()] * count)
    row(page, deferred).get_by_role("link", name=deferred, exact=True).click()
    expect(page.locator("#state")).to_have_text("Idle")
    expect(page.locator("#why-waiting")).to_contain_text("waits there for its start time")

    page.goto("/sharing/")
    expect(page.locator('[id="group-<none>"]')).to_contain_text("6 idle jobs")
    page.goto("/sharing/users/")
    expect(page.locator("#table-of-users")).to_contain_text("nice jobs")
    expect(page.locator("main")).not_to_contain_text("nice-user.")


def test_a_machine_that_is_off_adds_only_the_cores_that_its_jobs_hold(pool, page, queue):
    queue(f"{SLEEPER}queue 3")
    visit(page, "/")
    expect(page.locator("#now-cores")).to_contain_text("3 of 16")
    machines = pool.api("GET", "/machines")[1]["machines"]
    (name,) = (machine["name"] for machine in machines if machine["jobs"])
    pool.api("POST", f"/machines/{name}/off", {"pace": "peaceful"})
    try:
        expect(page.locator("#now-cores")).to_contain_text("3 of 3")
        page.locator("#now-cores").click()
        expect(page.locator(".stats")).to_contain_text(re.compile("3 of 3.*Memory reserved", re.S))
    finally:
        pool.api("POST", f"/machines/{name}/on")
