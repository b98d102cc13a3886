"""What the Submit page starts from: a draft, a job or a template."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import HELD_SLEEPER, SUBMISSION, click, confirm, first_job
from tests.support.commands import script

pytestmark = pytest.mark.once("it is about the form's scripts; tests/console/submit repeats the views")


def test_an_old_draft_is_offered_but_does_not_override_submit_again(page, queue):
    job = first_job(queue(f"{HELD_SLEEPER}queue"))
    editor = page.get_by_label("Submit file text")
    page.goto(f"/submit/?from={job}")
    editor.fill("an edit")
    page.reload()
    expect(editor).to_have_value("an edit")

    page.goto(f"/jobs/{job}/")
    page.get_by_role("link", name="Submit again").click()
    expect(page.locator("#earlier-draft")).to_be_visible()
    expect(editor).to_have_value(f"{HELD_SLEEPER}queue")
    click(page, "Restore them")
    expect(editor).to_have_value("an edit")
    click(page, "Clear")
    expect(editor).to_have_value("")


def test_a_draft_is_not_shown_to_the_next_user_of_the_browser(page, open_as):
    page.goto("/submit/")
    page.get_by_label("Command").fill("/bin/echo private")
    own = page.context.cookies()
    page.context.add_cookies(open_as("ada").context.cookies())
    page.reload()
    expect(page.get_by_label("Account of ada")).to_be_visible()
    expect(page.get_by_label("Command")).to_have_value("")
    page.context.add_cookies(own)
    page.reload()
    expect(page.get_by_label("Command")).to_have_value("/bin/echo private")


def test_a_template_keeps_its_files_and_is_replaced_only_on_a_yes(page, work):
    command, link = page.get_by_label("Command"), page.get_by_role("link", name="greeter")
    page.goto("/submit/")
    page.get_by_label("Add files").set_input_files(script(work / "greet.sh", "true"))
    command.fill("./greet.sh first")
    page.get_by_label("Template to save as").fill("greeter")
    click(page, "Save")
    expect(page.locator("#notices")).to_contain_text("saved, with 1 file")
    link.click()
    expect(page.get_by_label("Template to save as")).to_have_attribute("value", "greeter")
    expect(page.locator("#files")).to_contain_text("greet.sh")

    command.fill("./greet.sh second")
    click(page, "Save")
    confirm(page, "Cancel")
    link.click()
    expect(command).to_have_value("./greet.sh first")

    command.fill("./greet.sh third")
    click(page, "Save")
    confirm(page, "Replace")
    expect(page.get_by_role("dialog")).to_be_hidden()
    with page.expect_navigation():
        link.click()
    expect(command).to_have_value("./greet.sh third")
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#total-completed")).to_have_text("1 completed")
