"""The overview, search, machines and the account page; and that every page is accessible."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import HELD_SLEEPER, STUCK, click, confirm, first_job, visit

pytestmark = pytest.mark.once("it is about the pages; tests/console repeats the views")

SLEEPERS = "executable = /bin/sleep\narguments = 600\nqueue 3"


def test_the_overview_follows_the_pool_and_leads_to_what_needs_attention(page, queue):
    visit(page, "/")
    queue(SLEEPERS)
    queue("executable = /no/such/program\nqueue 2")
    queue(f"{STUCK}queue", "picky")
    expect(page.locator("#now-cores")).to_contain_text("3 of 16")
    expect(page.locator("#people tbody td").first).to_have_text("3")
    expect(page.locator("#attention")).to_contain_text("1 job in picky can never run")
    page.get_by_role("link", name="2 jobs could not be started").click()
    expect(page.locator("#jobs tbody tr")).to_have_text([re.compile("Held.*/no/such/program", re.S)] * 2)


def test_the_main_menu_fits_a_narrow_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, "/")
    menu = page.get_by_role("navigation", name="Main")
    assert menu.evaluate("(menu) => menu.scrollWidth - menu.clientWidth") == 0


def test_search_finds_a_submission_and_a_job_from_the_keyboard(page, queue):
    label = first_job(queue(f"{HELD_SLEEPER}queue", "Protein folding"))
    page.goto("/")
    for text, found in (("protein", "Protein folding"), (label, f"Job {label}")):
        page.keyboard.type(f"/{text}\n")
        page.wait_for_url(re.compile(re.escape(text)))
        expect(page.locator("main")).to_contain_text(found)


def test_the_map_leads_to_a_machine_that_can_be_drained(page, queue):
    visit(page, "/machines/")
    label = first_job(queue(SLEEPERS))
    expect(page.locator(".slot-map .running")).to_have_count(3)
    page.get_by_role("link", name="By owner").click()
    expect(page.locator(".slot-map .owner1")).to_have_count(3)
    page.locator("#machines tbody a", has_not_text="node9").first.click()
    expect(page.get_by_role("link", name=label, exact=True)).to_be_visible()
    click(page, "Drain")
    confirm(page, "Drain")
    click(page, "Stop draining")
    expect(page.locator("#drain")).to_be_visible()


def test_adding_a_machine_gives_the_command_that_joins_it(page):
    """node9 stays in the shared pool and never joins, so the other tests pass over it."""
    visit(page, "/machines/")
    click(page, "Add a machine")
    page.get_by_role("dialog").get_by_label("Name").fill("node9")
    confirm(page, "Get the command")
    expect(page.locator("#join-command")).to_contain_text("caraway agent")


def test_a_token_is_shown_once_and_works_until_it_is_revoked(open_as, pool):
    page = open_as("ada")
    page.goto("/account/")
    page.locator("#tokens").get_by_label("Name").fill("laptop")
    page.locator("#tokens").get_by_role("checkbox").check()
    click(page, "Make token")
    secret = page.locator("#secret").inner_text()
    assert pool.api("GET", "/submissions", token=secret)[0] == 200
    assert pool.api("POST", "/submissions", {"description": f"{HELD_SLEEPER}queue"}, token=secret)[0] == 403
    page.reload()
    assert secret not in page.content()
    click(page, "Revoke laptop")
    confirm(page, "Cancel")
    click(page, "Revoke laptop")
    assert pool.api("GET", "/submissions", token=secret)[0] == 200
    confirm(page, "Revoke")
    expect(page.get_by_text("You have no tokens")).to_be_visible()
    assert pool.api("GET", "/submissions", token=secret)[0] == 401


def test_every_page_is_accessible_in_both_themes_and_widths(page, open_as, queue, accessible):
    failed = queue("executable = /bin/sh\narguments = \"-c 'echo out; exit 1'\"\nqueue", "a-long-name-" * 12)
    held, stuck = queue(f"{HELD_SLEEPER}queue 2"), queue(f"{STUCK}queue")
    queue(SLEEPERS)
    visit(page, f"/jobs/{first_job(failed)}/")
    expect(page.get_by_role("link", name="stdout")).to_be_visible()
    accessible(page)
    visit(page, "/machines/")
    machine = page.locator("#machines tbody a", has_not_text="node9").first.get_attribute("href")
    lists = ["/", "/submissions/", "/jobs/?state=queue", "/machines/", "/slots/", "/search/?q=long"]
    details = [f"/submissions/{stuck['id']}/", f"/jobs/{first_job(stuck)}/", machine]
    for address in [*lists, *details, "/submit/", "/account/", "/nowhere/"]:
        page.goto(address)
        accessible(page)
    page.goto(f"/jobs/{first_job(held)}/attributes/")
    accessible(page)
    click(page, "Add an attribute")
    expect(page.get_by_role("dialog")).to_be_visible()
    accessible(page)

    stranger = open_as(None)
    stranger.goto("/")
    expect(stranger.get_by_role("heading", level=1)).to_have_text("Sign in")
    accessible(stranger)
