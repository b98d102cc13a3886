"""Editing a job's requests."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import HELD_SLEEPER, confirm, first_job, visit

pytestmark = pytest.mark.once("it is about the dialog; tests/console/jobs repeats the views")


def test_request_memory_takes_a_unit_and_refuses_a_negative_number(page, queue):
    label = first_job(queue(f"{HELD_SLEEPER}queue"))
    visit(page, f"/jobs/{label}/attributes/?q=RequestMemory")
    page.get_by_label("Edit RequestMemory").click()
    value = page.get_by_role("dialog").get_by_label("Value")
    value.fill("-5")
    expect(page.locator("#checked .error-text")).to_contain_text("cannot be negative")
    value.fill("4GB")
    expect(page.locator("#checked")).to_contain_text("4096 (4 GB)")
    confirm(page, "Set attribute")
    expect(page.locator("#attribute-RequestMemory")).to_contain_text("4096")
