"""Files on their way from a form to the spool."""

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import SUBMISSION, click
from tests.support.commands import populate

pytestmark = pytest.mark.once("it is about the form's scripts; tests/console/files repeats the routes")


def choose(page, work, names):
    populate(work, {name: name for name in names})
    page.get_by_label("Add files").set_input_files([work / name for name in names])


def test_many_small_files_go_in_one_request_which_is_repeated_if_cut(page, work):
    sent = []

    def cut_the_first(route):
        sent.append(route.request.url)
        route.abort() if len(sent) == 1 else route.continue_()

    page.goto("/submit/")
    page.route("**/uploads/*/files**", cut_the_first)
    choose(page, work, [f"é {number}.txt" for number in range(30)])
    expect(page.locator("#files summary")).to_contain_text("30 files")
    assert len(sent) == 2
    expect(page.locator("#files li").first).to_be_hidden()

    page.locator("#files summary").click()
    click(page, "Remove é 7.txt")
    expect(page.locator("#files summary")).to_contain_text("29 files")
    expect(page.get_by_text("é 8.txt")).to_be_visible()


def test_a_request_that_goes_silent_is_given_up_and_repeated(page, work):
    unanswered = []
    page.clock.install()
    page.goto("/submit/")
    page.route("**/files/a.txt*", lambda route: route.continue_() if unanswered else unanswered.append(route))
    choose(page, work, ["a.txt"])
    until(lambda: page.evaluate("true") and unanswered)  # handlers run only during a call to the browser
    expect(page.locator("#queue")).to_be_disabled()
    page.clock.fast_forward("02:00")
    expect(page.locator("#files")).to_contain_text("a.txt")
    expect(page.locator("#queue")).to_be_enabled()


def test_a_failed_upload_blocks_submit_until_it_is_retried_or_dropped(page, pool, work, accessible):
    submit, failed = page.locator("#queue"), page.locator("#failed")
    page.goto("/submit/")
    page.get_by_label("Command").fill("cat *.txt")
    page.route("**/files/{b,c}.txt*", lambda route: route.fulfill(status=500))
    choose(page, work, ["a.txt", "b.txt"])
    expect(failed).to_contain_text("b.txt: The server answered with status 500")
    expect(submit).to_be_disabled()
    expect(page.locator("#blocked")).to_contain_text("An upload failed")
    accessible(page)

    page.reload()
    expect(failed).to_contain_text("b.txt: It was not sent")
    expect(submit).to_be_disabled()
    click(page, "Drop b.txt")
    expect(submit).to_be_enabled()

    choose(page, work, ["c.txt"])
    expect(failed).to_contain_text("c.txt")
    page.unroute_all()
    click(page, "Retry upload")
    submit.click()
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#total-completed")).to_have_text("1 completed")
    page.locator("#jobs tbody th a").click()
    expect(page.get_by_text("a.txtc.txt")).to_be_visible()


def test_a_file_that_the_server_refuses_does_not_take_its_bundle_with_it(page, work):
    populate(work / "run", {"sub/inner": ""})
    page.goto("/submit/dag/")
    page.get_by_label("Add a folder").set_input_files(work / "run")
    expect(page.locator("#files li")).to_have_count(1)
    choose(page, work / "more", ["run", *"abcdefghijk"])
    expect(page.locator("#files summary")).to_contain_text("12 files")
    expect(page.locator("#failed li")).to_contain_text(["run: cannot write"])
    expect(page.locator("#queue")).to_be_disabled()
