"""Apps under `caraway up --host 0.0.0.0`, in a browser, on a machine that has an address and no name."""

import json
import re
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.files import script
from benchmarks.pools import until
from benchmarks.pools.caraway import CARAWAY
from tests.browser.steps import HIDDEN_UNTIL_READY, click
from tests.support import mirror_app
from tests.support.blank_home import blank_home
from tests.system.install.app_scripts import console_ways_open_to, plant_cookies
from tests.system.install.network import SERVER_ADDRESS, Network

CONSOLE = f"http://{SERVER_ADDRESS}:8000"
_COMMAND = f'exec {sys.executable} -P {mirror_app.__file__} "$APP_SOCKET"'
_ADD_APP = f"App.objects.create(name='mirror', title='Mirror', memory_mb=128, command={_COMMAND!r})"


@pytest.fixture
def head(top, closing):
    return Network(top, closing).server


@pytest.fixture
def page(head, top, closing):
    chromium = script(
        top / "chromium", f'exec nsenter --target={head.pid} --net chromium-headless-shell "$@"'
    )
    playwright = closing.enter_context(sync_playwright())
    browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
    closing.callback(browser.close)
    expect.set_options(timeout=60_000)
    page = browser.new_page()
    page.set_default_timeout(60_000)
    page.add_init_script(HIDDEN_UNTIL_READY)
    return page


def test_an_app_opens_on_the_next_port_or_at_apps_localhost_and_cannot_use_the_console(head, page, top):
    settings = {"CARAWAY_HOME": str(shutil.copytree(blank_home("caraway"), top / "pool"))}
    head.start("up", [CARAWAY, "up", "--host=0.0.0.0"], settings)
    welcome = r"on port 8001\n.*Sign in as (\S+) with the password (\S+)"
    name, password = until(lambda: re.search(welcome, (top / "up.log").read_text()), 120).groups()
    head.run(CARAWAY, "shell", "-c", _ADD_APP, settings=settings)

    def sign_in(url):
        page.goto(url)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        click(page, "Sign in")

    sign_in(f"{CONSOLE}/interactive/")
    click(page, "Start Mirror")
    page.goto(CONSOLE + page.get_by_role("link", name="Open", exact=True).get_attribute("href"))
    page.wait_for_url(f"http://{SERVER_ADDRESS}:8001/apps/1.0/")
    assert "cookie" not in json.loads(page.inner_text("pre"))["headers"]
    assert console_ways_open_to(page, CONSOLE) == []

    plant_cookies(page, "sessionid")
    assert page.goto(f"{CONSOLE}/jobs/").status == 400
    assert "planted" not in {cookie["value"] for cookie in page.context.cookies()}

    # As through `ssh -L`. The sign-in form leads on to the app, in spite of the content policy
    sign_in("http://localhost:8000/jobs/1.0/app/")
    page.wait_for_url("http://apps.localhost:8000/apps/1.0/")
    assert console_ways_open_to(page, "http://localhost:8000") == []
