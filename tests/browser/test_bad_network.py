"""What a page does when its requests are cut off, hang, or meet a proxy's error or an ended sign-in."""

import re

import pytest
from django.template.loader import render_to_string
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import HELD_SLEEPER, click, confirm, first_job, let_through, visit, without_reloading
from tests.support.commands import script

pytestmark = pytest.mark.once("it is about the pages' scripts; tests/console/jobs repeats the steps")


def cut(route):
    route.abort()


def lose_the_answer(route):
    route.fetch()
    route.abort()


def proxy_error(status):
    return lambda route: route.fulfill(status=status, body="<h1>The proxy's page</h1>")


def pass_on(route):
    route.fallback()


def spoil(page, pattern, method, *faults):
    """The next such requests each meet a fault. Returns the faults that are still to come."""
    left = list(faults)

    def handle(route):
        fault = left.pop(0) if left and route.request.method == method else pass_on
        fault(route)

    page.route(re.compile(pattern), handle)
    return left


def test_followed_output_goes_on_after_failed_requests_with_no_line_lost_or_doubled(page, queue, work):
    count = f"n=0; until [ -e {work}/stop ]; do echo $((n += 1)); sleep 0.1; done; echo end"
    label = first_job(queue(f"executable = {script(work / 'job.sh', count)}\nqueue"))
    spoil(page, "/stdout/$", "GET", proxy_error(502))
    sockets = []
    page.route_web_socket(
        re.compile("/stdout/"), lambda socket: sockets.append((socket, socket.connect_to_server()))
    )
    visit(page, f"/jobs/{label}/")
    output = page.get_by_role("region", name="Standard output")
    expect(output).to_contain_text("1 2 3")

    for _ in range(2):
        later = int(output.text_content().split()[-1]) + 5
        for end in sockets[-1]:
            end.close()
        expect(output).to_contain_text(f" {later} ")
    assert len(sockets) == 3
    (work / "stop").touch()

    expect(output).to_contain_text("end")
    lines = output.text_content().split()
    assert lines == [*map(str, range(1, len(lines))), "end"]


def test_the_files_card_asks_again_while_its_machine_is_away(page, queue):
    label = first_job(queue("executable = /bin/true\nqueue"))
    address = f"/jobs/{label}/files/"
    away = render_to_string("jobs/_files.html", {"away": "It is away.", "request": {"path": address}})
    page.route(f"**{address}", lambda route: route.fulfill(body=away))
    page.clock.install()
    visit(page, f"/jobs/{label}/")
    expect(page.get_by_text("It is away.")).to_be_visible()
    page.unroute_all(behavior="wait")
    page.clock.fast_forward(5000)
    expect(page.get_by_text("It left no files.")).to_be_visible()


def test_a_filter_that_hangs_is_tried_again(page, queue):
    made = queue(f"{HELD_SLEEPER}queue 3")
    visit(page, f"/submissions/{made['id']}/")
    page.evaluate("""addEventListener("htmx:beforeSend", ({detail}) => (window.xhr = detail.xhr))""")

    def hang_until_the_timeout(route):
        page.evaluate("xhr.timeout &&= 1")

    spoil(page, "constraint=", "GET", hang_until_the_timeout)
    page.get_by_label("Constraint").fill("ProcId < 2")
    click(page, "Filter")
    expect(page.locator("#jobs tbody tr")).to_have_count(2)
    expect(page.locator("#notices")).to_be_empty()


def test_a_bulk_action_that_is_cut_goes_on_and_reports_true_totals(page, queue):
    made = queue(f"{HELD_SLEEPER}queue 12000")
    visit(page, f"/submissions/{made['id']}/")
    left = spoil(page, "/actions/remove/", "POST", pass_on, lose_the_answer, proxy_error(502))
    click(page, "Remove all")
    confirm(page, "Remove")
    expect(page.locator("#notices")).to_have_text("Removed 12,000 jobs.", timeout=120_000)
    assert not left


def test_a_change_with_no_answer_says_so_keeps_what_was_typed_and_waits_to_be_sent_again(
    page, pool, queue, accessible
):
    label = first_job(queue(f"{HELD_SLEEPER}queue"))
    visit(page, f"/jobs/{label}/")
    dialog, notices = page.get_by_role("dialog"), page.locator("#notices")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    spoil(page, "/release/", "POST", cut)
    spoil(page, "/remove/", "GET", cut)
    spoil(page, "/remove/", "POST", proxy_error(503), lose_the_answer)

    click(page, "Release")
    expect(notices).to_contain_text("may not have happened")
    click(page, "Remove")
    expect(notices).to_have_text("The server did not answer. Check the connection, and try again.")
    click(page, "Remove")
    dialog.get_by_label("Reason").fill("wrong input")
    confirm(page, "Remove")
    expect(dialog).to_contain_text("(HTTP 503). What you asked for may not have happened")
    accessible(page)
    confirm(page, "Remove")
    expect(dialog).to_contain_text("did not answer. What you asked for may not have happened")
    confirm(page, "Remove")

    expect(notices).to_have_text("Removed 1 job.")
    assert len(sent) == 4
    assert "wrong input" in pool.api("GET", f"/jobs/{label}")[1]["attributes"]["RemoveReason"]


def test_a_change_that_hangs_says_so_until_it_has_its_answer(page):
    page.clock.install()
    page.goto("/account/")
    awaited = []
    page.route("**/time-zone/", lambda route: awaited.append(route))
    click(page, "Save time zone")
    page.clock.fast_forward(10_000)
    expect(page.locator("#notices")).to_contain_text("Still waiting")
    let_through(page, awaited)
    expect(page.locator("#notices")).to_have_text(re.compile(r"^\s*Times are now shown in \S+\s*$"))


def test_an_ended_sign_in_loses_nothing_typed_and_otherwise_leads_to_the_sign_in_page(page, queue):
    label = first_job(queue(f"{HELD_SLEEPER}queue"))
    visit(page, f"/jobs/{label}/")
    dialog = page.get_by_role("dialog")
    session = [cookie for cookie in page.context.cookies() if cookie["name"] == "sessionid"]
    with without_reloading(page):
        click(page, "Remove")
        dialog.get_by_label("Reason").fill("wrong input")
        page.context.clear_cookies()
        confirm(page, "Remove")
        expect(dialog).to_contain_text("That was not done. You are signed out.")
        with page.context.expect_page() as other_tab:
            dialog.get_by_role("link", name="Sign in").click()
        expect(other_tab.value.get_by_role("heading")).to_have_text("Sign in")  # with a new CSRF token
        page.context.add_cookies(session)
        confirm(page, "Remove")
        expect(page.locator("#story")).to_contain_text("wrong input")

    visit(page, "/jobs/")
    page.context.clear_cookies(name="sessionid")
    click(page, "Filter")
    expect(page).to_have_url(re.compile("/sign-in/"))


def test_a_socket_that_a_proxy_closes_with_any_code_is_opened_again(page):
    sockets = []

    def relay(socket):
        sockets.append(socket)
        socket.connect_to_server()

    page.clock.install()
    page.route_web_socket("**/live/**", relay)
    visit(page, "/submissions/")
    sockets[0].close(code=1001)
    expect(page.locator("html")).to_have_attribute("data-live", "off")
    page.clock.fast_forward(7000)
    expect(page.locator("html")).to_have_attribute("data-live", "on")


@pytest.mark.parametrize("is_too_late", [False, True])
def test_an_answer_is_shown_though_a_push_has_removed_its_button(page, pool, queue, is_too_late):
    label = first_job(queue(f"{HELD_SLEEPER}requirements = false\nqueue"))
    visit(page, f"/jobs/{label}/")
    delayed = []
    page.route(re.compile("release"), lambda route: delayed.append(route))
    button = page.get_by_role("button", name="Release").first
    pressed = button.element_handle()
    button.click()
    until(lambda: page.title() and delayed)  # Playwright runs a route's handler only during a call
    pressed.evaluate("(button) => (button.closest('form') ?? button).remove()")
    if is_too_late:
        pool.run("condor_release", label)
    delayed[0].fallback()
    expect(
        page.locator("#notices .notice.error" if is_too_late else "#notices .notice.success")
    ).to_be_visible()
