"""The script that is added to an app's pages. Were it to miss a key, the job would be ended as idle."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.support.paths import ROOT

APP = "http://apps.localhost/apps/1.0/"
NO_WARNING = {"json": {"warning": "", "seconds": 30}}
PAGE = """<input aria-label="Cell"><iframe srcdoc="<input aria-label='Preview'>"></iframe>
<script src=".caraway-presence"></script>"""


@pytest.fixture
def tab(browser):
    """An app's page whose clock the test moves. It has made its first report."""
    tab = SimpleNamespace(page=browser.new_page(), answer=NO_WARNING, reports=[])

    def answer(route):
        if route.request.method == "POST":
            tab.reports.append(route.request.url)
            route.fulfill(**tab.answer)
        elif route.request.url == APP:
            route.fulfill(body=PAGE, content_type="text/html")
        else:
            route.fulfill(path=ROOT / "templates/app_proxy/presence.js")

    with tab.page:
        tab.page.route("**/*", answer)
        tab.page.clock.install(time=0)
        tab.page.clock.pause_at(1000)
        tab.page.goto(APP)
        assert next_report_is_of_use(tab)
        yield tab


def next_report_is_of_use(tab):
    def has_reported():
        if not tab.reports:  # the next is not planned until the last one's answer has been read
            tab.page.clock.run_for(5000)
        return tab.reports

    until(has_reported, 60, 0.001)
    return tab.reports.pop(0).endswith("?used=1")


def test_only_a_persons_input_is_reported_and_none_is_lost(tab):
    assert not next_report_is_of_use(tab)
    tab.page.get_by_label("Cell").dispatch_event("keydown")
    assert not next_report_is_of_use(tab)
    for field in (tab.page.get_by_label("Cell"), tab.page.frame_locator("iframe").get_by_label("Preview")):
        field.press("a")
        assert next_report_is_of_use(tab)
        assert not next_report_is_of_use(tab)

    tab.answer = {"status": 502, "body": "Bad Gateway"}
    tab.page.get_by_label("Cell").press("b")
    assert next_report_is_of_use(tab)
    assert next_report_is_of_use(tab)


def test_a_warning_shows_as_text_until_a_key_is_pressed(tab):
    assert not next_report_is_of_use(tab)
    tab.answer = {"json": {"warning": "It is <b>idle</b>.", "seconds": 30}}
    next_report_is_of_use(tab)
    warning = tab.page.get_by_role("button", name="It is <b>idle</b>.")
    expect(warning).to_be_visible()
    tab.answer = NO_WARNING
    tab.page.get_by_label("Cell").press("a")
    expect(warning).to_be_hidden()
