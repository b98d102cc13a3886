"""A double click, or a double Enter, presses once, whatever has come under the pointer in between."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import STUCK, click, confirm, first_job, let_through, visit

pytestmark = pytest.mark.once("it is about the pages' scripts")

# However long a test takes between two presses, the page sees no time pass
QUICK_HAND = "window.frozenTime = 0"


@pytest.fixture
def posts(page):
    """The last part of the address of each POST that the page has sent."""
    sent = []
    page.add_init_script(QUICK_HAND)
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url.split("/")[-2]))
    return sent


@pytest.fixture
def state(page, posts, queue):
    """The state on the open page of an idle job."""
    visit(page, f"/jobs/{first_job(queue(f'{STUCK}queue'))}/")
    return page.locator("#state")


def click_again(page, count=2):
    page.mouse.down(click_count=count)
    page.mouse.up(click_count=count)


@pytest.mark.parametrize("count", [2, 1], ids=["clicks", "taps that are not counted"])
def test_a_double_click_on_hold_does_not_release(page, state, posts, count):
    click(page, "Hold")
    expect(state).to_have_text("Held")
    click_again(page, count)

    click(page, "Release")
    expect(state).to_have_text("Idle")
    click(page, "Remove")
    reason = page.get_by_role("dialog").get_by_label("Reason")
    reason.focus()
    click_again(page)
    expect(reason).to_be_focused()
    assert posts == ["hold", "release"]


def test_a_double_enter_neither_releases_nor_confirms_and_a_later_one_works(page, state, posts):
    page.get_by_role("button", name="Hold", exact=True).press("Enter")
    expect(state).to_have_text("Held")
    page.keyboard.press("Enter")

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    reason = page.get_by_role("dialog").get_by_label("Reason")
    expect(reason).to_be_focused()
    page.keyboard.press("Enter")
    expect(reason).to_be_focused()
    assert posts == ["hold"]

    page.evaluate("frozenTime += 1000")
    page.keyboard.press("Enter")
    expect(state).to_have_text("Removed")
    assert posts == ["hold", "remove"]


def test_a_double_click_on_a_dialogs_button_presses_nothing_behind_it(page, state):
    click(page, "Remove")
    confirm(page, "Cancel")
    page.evaluate("document.querySelector('main').addEventListener('click', () => (window.reached = true))")
    click_again(page)
    assert not page.evaluate("window.reached")


def test_a_form_is_sent_once_while_its_answer_is_awaited(page, posts):
    page.goto("/account/")
    awaited = []
    page.route("**/time-zone/", lambda route: awaited.append(route), times=1)
    for _ in range(2):
        click(page, "Save time zone")
    let_through(page, awaited)
    expect(page.locator("#notices")).to_contain_text("Times are")

    page.locator("#tokens").get_by_label("Name").fill("pressed twice")
    page.get_by_role("button", name="Make token").dblclick()
    expect(page.get_by_role("rowheader", name="pressed twice")).to_have_count(1)
    assert len(posts) == 2


def test_a_form_that_the_browser_sends_goes_once_until_it_is_changed(page, posts):
    page.goto("/admin/scheduler/concurrencylimit/add/")
    page.route("**/add/", lambda route: route.fulfill(status=204))  # the page stays, as while it waits
    with page.expect_response("**/add/"):
        click(page, "Save")
    click(page, "Save")
    page.locator("#id_name").fill("changed")
    with page.expect_response(lambda answer: "changed" in (answer.request.post_data or "")):
        click(page, "Save")
    assert posts == ["add", "add"]
