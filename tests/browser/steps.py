"""What a user does on any page."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from benchmarks.pools import until

HELD_SLEEPER = "executable = /bin/sleep\narguments = 600\nhold = true\n"
STUCK = "executable = /bin/true\nrequirements = TARGET.NoSuchFeature =?= true\n"
SUBMISSION = re.compile(r"/submissions/\d+/")

# A test is quicker than any user, and would press a button before the page's scripts had arrived
HIDDEN_UNTIL_READY = """
const veil = new CSSStyleSheet();
veil.replaceSync("html { visibility: hidden }");
document.adoptedStyleSheets = [veil];
addEventListener("DOMContentLoaded", () => (document.adoptedStyleSheets = []));
"""

# Its next click might also be taken for half of a double click. So the page sees events a second apart,
# unless it has a `frozenTime`
UNHURRIED_HAND = """
let eventTime = 0;
Object.defineProperty(Event.prototype, "timeStamp", {get: () => window.frozenTime ?? (eventTime += 1000)});
"""


def first_job(submission):
    return f"{submission['cluster']}.0"


def visit(page, address):
    """Open a live page, and wait until its socket has spoken."""
    page.goto(address)
    expect(page.locator("html")).to_have_attribute("data-live", "on")


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    click(page.get_by_role("dialog"), name)


def row(page, label):
    return page.locator(f'[id="job-{label}"]')


def let_through(page, routes):
    """Let the first request go on that a handler of `page.route` has put in the list."""
    until(lambda: page.evaluate("true") and routes)  # handlers run only during a call to the browser
    routes[0].fallback()


@contextmanager
def without_reloading(page):
    page.evaluate("window.sameLoad = true")
    yield
    assert page.evaluate("window.sameLoad")
