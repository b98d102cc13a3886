"""A form that is refused keeps what was typed, and has its first error in view and in focus, on a phone."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import click
from tests.support.idtokens import unsigned_token

pytestmark = pytest.mark.once("it is about the pages; tests/console/common repeats the views")

PHONE = {"width": 400, "height": 500}


def expect_error(field, cause):
    expect(field).to_be_focused()
    expect(field.page.locator(".error-text", has_text=cause)).to_be_in_viewport(ratio=0.9)


def test_a_pasted_token_outlasts_an_error(open_as):
    page = open_as("", viewport=PHONE)
    token = unsigned_token("console@pool.test")
    page.goto("/admin/scheduler/attachedpool/add/")
    page.get_by_label("Name").fill("campus")
    page.get_by_label("Collector").fill("https://cm/")
    page.get_by_label("IDTOKEN").fill(token)
    click(page, "Save")
    expect_error(page.get_by_label("Collector"), "a host and perhaps a port")
    expect(page.get_by_label("IDTOKEN")).to_have_value(token)


def test_an_error_far_down_a_page_is_scrolled_to(open_as):
    page = open_as("", viewport=PHONE)
    page.goto("/admin/settings/negotiation/")
    knob = page.get_by_label("RESERVATION_DELAY", exact=True)
    knob.fill("soon")
    click(page, "Save")
    expect_error(knob, "must be a number")


def test_a_password_error_is_in_view_and_no_password_has_to_be_typed_again(pool, open_as):
    pool.manage("shell", "-c", "User.objects.create_user('pat', password='old one')")
    page = open_as(None, viewport=PHONE)
    page.goto("/account/")
    page.get_by_label("Username").fill("pat")
    page.get_by_label("Password").fill("old one")
    click(page, "Sign in")

    current = page.get_by_label("Current password")
    current.fill("a slip")
    page.get_by_label("New password", exact=True).fill("tide tables 42")
    page.get_by_label("New password again").fill("tide tables 42")
    with page.expect_response("/account/") as answer:
        click(page, "Change password")
    expect_error(current, "entered incorrectly")
    assert "tide tables" not in answer.value.text()
    current.fill("old one")
    click(page, "Change password")
    expect(page.get_by_text("Your password is changed")).to_be_in_viewport()


def test_a_dialog_that_is_refused_focuses_the_field_at_fault(open_as):
    page = open_as("", viewport=PHONE)
    page.goto("/machines/")
    click(page, "Add a machine")
    name = page.get_by_role("dialog").get_by_label("Name", exact=True)
    name.fill("two words")
    page.get_by_label("Shared file system").fill("lab")
    click(page, "Get the command")
    expect_error(name, "letters, digits")
    expect(page.get_by_label("Shared file system")).to_have_value("lab")
