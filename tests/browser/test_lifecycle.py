"""Submit, hold, release and remove a real process, by every way in, under one name."""

import re
from contextlib import suppress

import psutil
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import SUBMISSION, click, confirm, first_job, row, visit, without_reloading
from tests.support.commands import HELD, REMOVED, RUNNING, archived, read

DESCRIPTION = "executable = /bin/sleep\narguments = 3600\nrequirements = true\ninitialdir = /tmp\nqueue"


def sleepers(pool):
    found = []
    for process in psutil.Process(pool.pid).children(recursive=True):
        with suppress(psutil.Error):
            if process.cmdline()[1:] == ["3600"]:
                found.append(process)
    return found


def submit_in_the_form(page):
    page.goto("/submit/")
    typed = {"Name": "aaa", "Command": "/bin/sleep 3600", "Requirements": "true", "Working directory": "/tmp"}
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    expect(page.get_by_role("heading", level=1)).to_have_text("aaa")
    return page.locator("#jobs tbody th").inner_text()


def live_through(page, pool, label, state, act):
    """`state` is where the open page shows the job's state, and `act` holds, releases or removes it."""

    def running():
        expect(state).to_have_text("Running")
        assert read(pool, label, "JobStatus") == [RUNNING]
        (process,) = until(lambda: sleepers(pool))
        assert process.cwd() == "/tmp"
        return process

    def stopped(word):
        expect(state).to_have_text(word)
        until(lambda: not sleepers(pool))
        until(lambda: pool.rows("condor_status", "-af", "State", "Cpus") == ["Unclaimed 16"])

    with without_reloading(page):
        first = running()
        act("Hold")
        stopped("Held")
        assert read(pool, label, "JobStatus") == [HELD]
        act("Release")
        second = running()
        pool.run("condor_hold", label)
        stopped("Held")
        pool.run("condor_release", label)
        assert len({first, second, running()}) == 3
        act("Remove")
        stopped("Removed")
        assert archived(pool, label, "JobStatus", "JobBatchName") == [REMOVED, "aaa"]
        assert read(pool, label, "JobStatus") == []


def test_three_jobs_of_one_name_are_each_held_released_and_removed_by_another_way_in(page, pool, queue):
    def on_the_jobs_page(word):
        click(page.locator("#heading"), word)
        if word == "Remove":
            confirm(page, word)

    first = submit_in_the_form(page)
    page.get_by_role("link", name=first, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Job {first}")
    live_through(page, pool, first, page.locator("#state"), on_the_jobs_page)

    def on_the_submissions_page(word):
        click(page, f"{word} all")
        confirm(page, word)

    second = submit_in_the_form(page)
    live_through(page, pool, second, row(page, second).locator(".badge"), on_the_submissions_page)

    def over_rest(word):
        assert pool.api("POST", f"/jobs/{third}/{word.lower()}", {"reason": "a test"})[0] == 200

    visit(page, "/jobs/")
    third = first_job(queue(DESCRIPTION, "aaa"))
    live_through(page, pool, third, row(page, third).locator(".badge"), over_rest)

    page.locator("#other-states summary").click()
    page.get_by_role("button", name="History").click()
    expect(page).to_have_url(re.compile("state=history"))
    for label in (first, second, third):
        expect(row(page, label)).to_contain_text("Removed")
