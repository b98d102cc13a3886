"""Running failed jobs and DAGs again."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import SUBMISSION, click, confirm, visit
from tests.support.commands import populate

pytestmark = pytest.mark.once("it is about the pages; tests/console and tests/scheduler repeat the queries")

NO_OUTPUT = "executable = /bin/true\ntransfer_output_files = result\nqueue"


def upload_dag(page, folder, files):
    populate(folder, files)
    page.goto("/submit/dag/")
    page.get_by_label("Add a folder").set_input_files(folder)
    expect(page.locator("#preview")).to_contain_text("layer")
    page.locator("#queue").click()
    page.wait_for_url(SUBMISSION)


def editor_of(page, name):
    return page.get_by_role("textbox", name=name)


def edit(page, name, text):
    page.locator("summary", has_text=name).click()
    editor_of(page, name).fill(text)


def test_a_dag_that_lacks_files_is_repaired_and_a_refused_edit_is_not_kept(page, work, accessible):
    flow = "JOB fit fit.sub\n"
    many = {f"in/{number:02}": "old" for number in range(30)}
    upload_dag(page, work / "tides", {"flow.dag": flow, **many, "in/29": ("old " * 100 + "\n") * 300})
    click(page, "Retry failed nodes")
    expect(page.locator("#missing")).to_contain_text("tides/fit.sub")
    edit(page, "tides/flow.dag", "JOB broken")
    confirm(page, "Retry")
    expect(page.locator("#retry-fault")).to_contain_text("line 1", ignore_case=True)
    expect(editor_of(page, "tides/flow.dag")).to_have_value("JOB broken")
    confirm(page, "Cancel")

    click(page, "Retry failed nodes")
    page.locator("summary", has_text="tides/flow.dag").click()
    expect(editor_of(page, "tides/flow.dag")).to_have_value(flow)
    page.get_by_label("Find a file").fill("29")
    edit(page, "tides/in/29", "new")
    page.get_by_label("Find a file").fill("28")
    expect(page.locator("summary", has_text="tides/in/28")).to_be_visible()
    expect(editor_of(page, "tides/in/29")).to_have_value("new")
    fit = "executable = /bin/grep\narguments = new 29\ntransfer_input_files = in/29, model\nqueue"
    populate(work, {"fit.sub": fit})
    page.get_by_label("Add files").set_input_files(work / "fit.sub")
    expect(page.locator("#places")).to_contain_text("Adds tides/fit.sub")
    accessible(page)
    confirm(page, "Retry")

    expect(page.locator("#held-job")).to_contain_text("model")
    click(page, "Retry failed nodes")
    expect(page.locator("#missing")).to_contain_text("tides/model")
    (work / "model").write_bytes(bytes(200_000))
    page.get_by_label("Add files").set_input_files(work / "model")
    expect(page.locator("#places")).to_contain_text("Adds tides/model")
    confirm(page, "Retry")
    expect(page.locator("#node-counts")).to_contain_text("1 done")
    stored = page.request.get(
        re.sub(r"/submissions/(\d+)/.*", r"/api/v1/submissions/\1/dag/files/tides/model", page.url)
    )
    assert stored.body() == bytes(200_000)

    first = page.url
    page.get_by_role("link", name=re.compile("^Controller")).click()
    page.get_by_role("link", name="Submit again").click()
    page.wait_for_url("**/again/")
    click(page, "Submit")
    expect(page.locator("#node-counts")).to_contain_text("1 done")
    assert page.url != first


def test_a_job_that_is_held_for_a_missing_output_is_rerun_and_only_a_true_rerun_is_linked(page, queue):
    address = f"/submissions/{queue(NO_OUTPUT)['id']}/"
    editor = page.get_by_label("Submit file text")

    def rerun(change):
        page.goto(address)
        page.get_by_role("link", name="Rerun 1 failed").click()
        editor.fill(change(editor.input_value()))
        page.locator("#queue").click()
        expect(page.locator("#total-completed")).to_have_text("1 completed")

    page.goto(address)
    expect(page.locator("#failed-again")).to_be_visible()
    visit(page, "/attention/?kind=held")
    page.locator("li", has_text="its output 'result'").get_by_role("link", name="Rerun failed").click()
    expect(page.locator("#copy-of")).to_contain_text("the 1 job that failed")

    rerun(lambda text: "executable = /bin/true\nqueue")
    expect(page.locator("#original")).to_have_count(0)
    rerun(lambda text: text.replace("/bin/true", "/usr/bin/touch\narguments = result"))
    page.locator("#original a").click()
    expect(page.locator("#total-removed")).to_have_text("1 removed")
    expect(page.get_by_text("Failed jobs were rerun in")).to_have_count(1)
    expect(page.locator("#failed-again")).to_have_count(0)


def test_an_operator_repairs_another_users_dag(open_as, page, work):
    owners = open_as("remy")
    upload_dag(owners, work / "waves", {"flow.dag": "JOB fit fit.sub\n"})
    visit(page, owners.url)
    click(page, "Retry failed nodes")
    populate(work, {"fit.sub": "executable = /bin/true\nqueue"})
    page.get_by_label("Add files").set_input_files(work / "fit.sub")
    expect(page.locator("#places")).to_contain_text("Adds waves/fit.sub")
    confirm(page, "Retry")
    expect(page.locator("#node-counts")).to_contain_text("1 done")
    page.get_by_role("link", name=re.compile("^Controller")).click()
    expect(page.locator("#story")).to_contain_text(re.compile(r"Submitted by \S+ for remy"))
    expect(page.locator("#story")).to_contain_text("Changed files: waves/fit.sub")


def test_what_an_operator_reruns_stays_its_owners(open_as, page, pool, accessible):
    owners = open_as("rhea")
    owners.goto("/submit/")
    owners.get_by_label("Command").fill("/bin/false")
    owners.locator("#queue").click()
    owners.wait_for_url(SUBMISSION)
    visit(page, owners.url)
    page.get_by_role("link", name="Rerun 1 failed").click()
    expect(page.get_by_role("heading", name="Submit for rhea")).to_be_visible()
    accessible(page)
    click(page, "Submit")
    expect(page.locator("#totals")).to_contain_text("Submitted by rhea")
    page.locator("#jobs tbody th a").click()
    expect(page.get_by_text(re.compile(r"Submitted by \S+ for rhea"))).to_be_visible()
