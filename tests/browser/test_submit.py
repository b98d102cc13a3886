import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.browser.steps import SUBMISSION, click, visit
from tests.support.commands import script

pytestmark = pytest.mark.once("it is about the form's scripts; tests/console/submit repeats the views")


def test_a_script_and_its_input_run_once_for_each_value_despite_a_double_click(page, pool, work):
    program = script(work / "greet.sh", 'echo "$(cat greeting.txt), $1" > result.txt')
    (work / "greeting.txt").write_text("Hello")
    page.goto("/submit/")
    page.get_by_label("Add files").set_input_files([program, work / "greeting.txt"])
    expect(page.locator("#files li")).to_have_count(2)
    page.get_by_label("Name", exact=True).fill("greetings")
    page.get_by_label("Command").fill("./greet.sh")
    page.get_by_label("List of values").fill("Ada\nBob Smith")
    preview = page.locator("#preview")
    expect(preview).to_contain_text("2 jobs will be queued")
    expect(preview).to_contain_text("Bob Smith")
    expect(preview).to_contain_text("1 of 1 machine could run")

    page.locator("#queue").dblclick()
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#total-completed")).to_have_text("2 completed")
    page.locator("#jobs tbody th a").last.click()
    with page.expect_download() as download:
        page.get_by_role("link", name="result.txt").click()
    assert download.value.path().read_text() == "Hello, Bob Smith\n"

    page.get_by_role("link", name="Submit again").click()
    expect(page.locator("#files li")).to_have_count(2)
    expect(preview).to_contain_text("1 job will be queued")
    page.goto("/submissions/?q=greetings")
    expect(page.locator("#submissions tbody tr")).to_have_count(1)


def test_files_that_are_chosen_before_the_pages_scripts_arrive_are_sent(page, work):
    with page.expect_request("**/uploads*.js"):
        held = []
        page.route("**/uploads*.js", lambda route: held.append(route))
        page.goto("/submit/", wait_until="commit")
    page.locator("#choose-files").set_input_files(script(work / "early.sh", "true"))
    held[0].continue_()
    expect(page.locator("#files")).to_contain_text("early.sh")


def test_a_sweep_gives_each_job_its_file_and_the_failed_are_fixed_and_rerun(page, work):
    inputs = {"a b.in": "1", "c.in": "bad", "d $x.in": "bad"}
    for name, text in inputs.items():
        (work / name).write_text(text)
    program = script(work / "double.sh", 'ls *.in; expr "$(cat "$1")" + 10 > sum')

    def run(completed):
        click(page, "Submit")
        page.wait_for_url(SUBMISSION)
        expect(page.locator("#total-completed")).to_have_text(f"{completed} completed")
        expect(page.locator("#remove-all")).to_have_count(0)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download outputs").click()
        with zipfile.ZipFile(download.value.path()) as outputs:
            return {name.split(".", 1)[1]: outputs.read(name).decode() for name in outputs.namelist()}

    page.goto("/submit/")
    page.get_by_label("Add files").set_input_files([program, *(work / name for name in inputs)])
    expect(page.locator("#files li")).to_have_count(4)
    page.get_by_label("Command").fill("./double.sh $(Item) 2>&1")
    click(page, "List the uploaded files")
    first = run(1)
    assert (first["0_a-b.in/stdout"], first["0_a-b.in/sum"]) == ("a b.in\n", "11\n")

    page.get_by_role("link", name="Rerun 2 failed").click()
    expect(page.locator("#files li")).to_have_count(4)
    (work / "c.in").write_text("2")
    (work / "d $x.in").write_text("3")
    page.get_by_label("Add files").set_input_files([work / "c.in", work / "d $x.in"])
    assert run(2) == {
        "0_c.in/stdout": "c.in\n",
        "0_c.in/sum": "12\n",
        "1_d-x.in/stdout": "d $x.in\n",
        "1_d-x.in/sum": "13\n",
    }


def test_jobs_that_came_from_the_shell_are_rerun_in_their_folder(page, pool, work, accessible):
    script(work / "add.sh", 'expr "$(cat "$1")" + 10')
    for name, text in {"a": "1", "b": "bad"}.items():
        (work / name).write_text(text)
    settings = "executable = add.sh\narguments = $(f)\ntransfer_input_files = $(f)\noutput = $(f).sum\n"
    (work / "add.sub").write_text(f"{settings}queue f in (a, b)\n")
    pool.run("condor_submit", "-batch-name", "from-the-shell", "add.sub", cwd=work)
    visit(page, "/")
    expect(page.locator("#overview")).to_contain_text("failed in from-the-shell")
    page.goto("/submissions/?q=from-the-shell")
    page.get_by_role("link", name="from-the-shell").click()
    page.get_by_role("link", name="Rerun 1 failed").click()

    page.wait_for_url(re.compile(r"/submit/\?from="))
    folder, preview = page.get_by_label("Read and write its files in"), page.locator("#preview")
    expect(preview).to_contain_text("1 job will be queued")
    accessible(page)
    folder.uncheck()
    expect(preview).to_contain_text("'b' is not among the uploaded files")
    page.reload()
    expect(folder).not_to_be_checked()
    expect(preview).to_contain_text("1 job will be queued")
    folder.check()
    expect(preview).not_to_contain_text("is not among")
    editor = page.get_by_label("Submit file text")
    text = editor.input_value()
    editor.fill(text.replace("add.sh", "dad.sh"))
    expect(preview).to_contain_text(f"No program '{work}/dad.sh' was found")
    editor.fill(text)
    (work / "b").write_text("2")
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#total-completed")).to_have_text("1 completed")
    assert (work / "b.sum").read_text() == "12\n"
    page.goto("/")
    expect(page.locator("#overview")).not_to_contain_text("failed in from-the-shell")


def test_the_form_becomes_a_file_whose_faults_stand_at_their_line(page):
    page.goto("/submit/")
    page.get_by_label("Command").fill("/bin/echo hi")
    page.get_by_label("Requirements").fill("TARGET.NoSuchFeature")
    expect(page.locator("#preview tr", has_text="NoSuchFeature")).to_contain_text("None")
    page.get_by_label("Template to save as").fill("echoes")
    click(page, "Save")
    expect(page.get_by_role("link", name="echoes")).to_be_visible()

    click(page, "Turn into a submit file")
    editor = page.get_by_label("Submit file text")
    expect(editor).to_have_value(re.compile("executable = /bin/echo"))
    faulty = "executable = /bin/echo\nrequirements = (\nqueue"
    editor.fill(faulty)
    click(page, "Submit")
    expect(page.locator("#field-fault")).to_contain_text("Line 2")
    expect(page.locator("#line-numbers mark")).to_have_text("2")
    page.reload()
    expect(editor).to_have_value(faulty)

    page.get_by_role("link", name="echoes").click()
    expect(page.get_by_label("Requirements")).to_have_value("TARGET.NoSuchFeature")


def test_a_start_time_is_read_and_shown_in_the_users_time_zone(open_as):
    page = open_as("ada")
    page.goto("/account/")
    page.get_by_label("Time zone").select_option("Pacific/Auckland")
    click(page, "Save time zone")
    expect(page.locator("#notices .success")).to_be_visible()
    page.goto("/submit/")
    page.get_by_label("Command").fill("/bin/true")
    page.get_by_label("Start time").fill("2099-07-01T09:30")
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#jobs")).to_contain_text("Due in")
    page.locator("#jobs tbody th a").click()
    expect(page.locator("#about time").first).to_have_attribute("datetime", "2099-07-01T09:30:00+12:00")


def test_a_half_typed_start_time_is_not_taken_for_none(page, pool):
    page.goto("/submit/")
    page.get_by_label("Name", exact=True).fill("half-typed")
    page.get_by_label("Command").fill("/bin/true")
    start = page.get_by_label("Start time")
    start.press_sequentially("0131")
    page.locator("#queue").click()
    expect(start).to_be_focused()

    start.fill("2099-01-31T08:00")
    page.locator("#queue").click()
    page.wait_for_url(SUBMISSION)
    assert len(pool.rows("condor_q", "-constraint", "DeferralTime > 0", "-af", "ClusterId")) == 1
    assert len(pool.api("GET", "/submissions?name=half-typed")[1]["submissions"]) == 1


def test_a_start_time_holds_back_the_jobs_of_a_submit_file(page):
    page.goto("/submit/")
    page.get_by_label("Start time").fill("2099-01-31T08:00")
    page.get_by_label("Submit file", exact=True).check()
    page.get_by_label("Submit file text").fill("executable = /bin/true\nqueue")
    expect(page.get_by_label("Start time")).to_be_visible()
    expect(page.locator("#preview")).to_contain_text("will not start before")
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#jobs")).to_contain_text("Due in")


def test_the_preview_is_green_only_once_the_program_has_been_found(page):
    command, verdict = page.get_by_label("Command"), page.locator("#verdict")
    page.goto("/submit/")
    command.fill("/bin/sleep 1")
    expect(verdict.locator(".success")).to_be_visible()
    for typed, words in {
        "/bin/slep 1": "No program '/bin/slep'",
        "./run.sh": "not among the uploaded",
    }.items():
        command.fill(typed)
        expect(verdict.locator(".warning")).to_contain_text(words)
        expect(verdict.locator(".success")).to_have_count(0)
