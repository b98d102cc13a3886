"""The Interactive page, from choosing an app to starting the next from its files."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import click, confirm, visit

pytestmark = pytest.mark.once("tests/console/interactive has the queries")


def test_a_terminal_is_chosen_used_ended_and_started_again_from_its_files(open_as, accessible):
    page = open_as("lin")
    visit(page, "/interactive/")
    click(page, "Options for Terminal")
    page.get_by_label("Hours").fill("9999")
    confirm(page, "Start")
    expect(page.get_by_text("INTERACTIVE_MAX_TIME")).to_be_visible()
    page.get_by_label("Hours").fill("2")
    page.get_by_label("Cores").fill("2")
    accessible(page)
    confirm(page, "Start")
    expect(page.locator(".xterm-rows")).to_contain_text("$")
    page.keyboard.type("echo $((6 * 7)) | tee answer\n")
    expect(page.locator(".xterm-rows")).to_contain_text("42")

    visit(page, "/interactive/")
    expect(page.locator("#app-terminal")).to_contain_text("2 cores · 512 MB · 2 h")
    current = page.locator("#current-apps")
    expect(current.get_by_role("link", name="Open")).to_be_visible()
    click(current, "Extend")
    expect(current).to_contain_text("2 h 5")
    accessible(page)
    click(current, "End")
    click(page.locator("#ended-apps"), "Start from its files")
    confirm(page, "Start")
    expect(page.locator(".xterm-rows")).to_contain_text("$")
    page.keyboard.type("cat answer\n")
    expect(page.locator(".xterm-rows")).to_contain_text("42")
