import re

from playwright.sync_api import expect

from tests.browser.steps import click
from tests.helpers import script

SUBMISSION = re.compile(r"/submissions/\d+/")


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
