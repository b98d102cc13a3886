"""Real JupyterLab in the lab: on an agent in another network namespace, behind nginx with TLS."""

import json
import re

from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import click
from tests.system.install.app_scripts import console_ways_open_to, plant_cookies
from tests.system.install.network import URL

APPS_URL = f"{URL}:8443"
_READ = "(path) => fetch(path).then((answer) => answer.text())"


def check_a_notebook_is_run_saved_and_kept(lab):
    page = lab.page
    page.goto("/interactive/")
    page.get_by_role("button", name="Options for JupyterLab").click()
    page.get_by_role("dialog").locator("[name=folder]").select_option("new")
    click(page.get_by_role("dialog"), "Start")
    with page.context.expect_page(timeout=180_000) as tab:
        page.get_by_role("link", name="Open", exact=True).click(timeout=180_000)
    jupyter = tab.value
    jupyter.set_default_timeout(120_000)
    jupyter.wait_for_url(f"{APPS_URL}/apps/*/lab*")
    label = re.search(r"/apps/([\d.]+)/", jupyter.url)[1]

    jupyter.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    jupyter.get_by_text("(ipykernel) | Idle").wait_for()
    jupyter.locator(".jp-Cell .cm-content").fill("import os; print(os.uname().nodename, 6 * 7)")
    jupyter.keyboard.press("Shift+Enter")
    expect(jupyter.locator(".jp-OutputArea-output")).to_have_text(re.compile(r"node\d 42"))
    jupyter.keyboard.press("Control+s")
    jupyter.get_by_role("textbox", name="File name").fill("answer.ipynb")
    click(jupyter, "Rename and Save")
    until(lambda: "stdout" in jupyter.evaluate(_READ, f"/apps/{label}/api/contents/answer.ipynb"), 60, 0.2)

    assert console_ways_open_to(jupyter, URL) == []
    plant_cookies(jupyter, "__Host-Http-sessionid", "__Host-Http-csrftoken")
    assert "planted" not in {cookie["value"] for cookie in page.context.cookies()}

    click(page, "End")
    entry = page.get_by_role("listitem").filter(has_text=f"job {label}")
    entry.get_by_role("link", name="Files").click(timeout=120_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="answer.ipynb").last.click()
    cell = json.loads(download.value.path().read_text())["cells"][0]
    assert "42" in str(cell["outputs"])
    assert jupyter.goto(f"{APPS_URL}/apps/{label}/lab").status == 409
    jupyter.close()
