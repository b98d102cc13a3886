"""Chromium on a real pool. No page may raise a script error or break the content policy."""

import shutil
from contextlib import ExitStack, contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.browser.steps import HIDDEN_UNTIL_READY, UNHURRIED_HAND

expect.set_options(timeout=30_000)

# The rest of axe's report is large, and slow to bring out of the browser
_FIND_VIOLATIONS = "axe.run({resultTypes: ['violations']}).then((report) => report.violations)"


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright's event loop runs, Django refuses queries in this thread."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))


@pytest.fixture(scope="session")
def sessions():
    return {}


@contextmanager
def _window(browser, pool, **options):
    faults = []
    with browser.new_context(base_url=pool.url, **options) as context:
        context.add_init_script(HIDDEN_UNTIL_READY + UNHURRIED_HAND)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on(
            "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
        )
        yield context.new_page()
    assert not faults


@pytest.fixture
def open_as(browser, pool, sessions):
    """open_as("ada") is a window signed in as that plain user. "" is the first admin; None is nobody."""
    with ExitStack() as windows:

        def open_window(name, **options):
            page = windows.enter_context(_window(browser, pool, **options))
            if name is not None:
                if (pool.home, name) not in sessions:
                    sessions[pool.home, name] = pool.session(name)
                cookie = {"name": "sessionid", "value": sessions[pool.home, name], "url": pool.url}
                page.context.add_cookies([cookie])
            return page

        yield open_window


@pytest.fixture
def page(open_as):
    """A window signed in as the first admin, who also owns what `pool.submit` queues."""
    return open_as("")


@pytest.fixture
def queue(pool):
    """queue(text) submits over REST as the first admin, and returns the submission."""

    def submit(text, name=""):
        status, submission = pool.api("POST", "/submissions", {"name": name, "description": text})
        assert status == 201, submission
        return submission

    return submit


@pytest.fixture
def accessible():
    """accessible(page) fails on a serious finding of axe-core or on sideways scrolling, in either theme."""

    axe = Axe().axe_script

    def check(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(axe)
        for scheme, width in (("dark", 400), ("light", 1280)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            findings = [
                (found["id"], [node["html"][:200] for node in found["nodes"][:3]])
                for found in page.evaluate(_FIND_VIOLATIONS)
                if found["impact"] in ("serious", "critical")
            ]
            assert not findings, f"{page.url}, {scheme}"
            assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

    return check
