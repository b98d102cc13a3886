"""Real JupyterLab in the lab: on an agent in another network namespace, behind nginx with TLS."""

import json
import re

from playwright.sync_api import expect

from tests.browser.steps import click
from tests.system.install.network import URL

APPS_URL = f"{URL}:8443"

# What a script in a notebook could try, on the host name that it shares with the console
_TRY_THE_CONSOLE = """async (url) => {
    const cookies = document.cookie.split("; ").map((cookie) => cookie.split("=")[0]);
    for (const name of ["__Host-Http-sessionid", "__Host-Http-csrftoken"])
        for (const path of ["/", "/jobs/"]) document.cookie = `${name}=planted; Secure; Path=${path}`;
    const works = (call) => call.then(() => true, () => false);
    const socket = new WebSocket(`${url.replace("http", "ws")}/live/jobs/`);
    const opening = new Promise((opened, failed) => Object.assign(socket, {onopen: opened, onerror: failed}));
    const unread = {mode: "no-cors", credentials: "include"};
    return {
        cookies: cookies.filter((name) => /session|csrf|caraway/.test(name)),
        socket: await works(opening),
        call: await works(fetch(`${url}/api/v1/jobs`, {credentials: "include"})),
        embedding: await works(fetch(`${url}/api/v1/jobs`, unread)),
        page: (await fetch("/jobs/")).ok,
        form: await works(fetch(`${url}/sign-out/`, {method: "POST", ...unread})),
    };
}"""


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
    expect(jupyter.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")).to_be_visible(timeout=120_000)
    jupyter.locator(".jp-Cell .cm-content").fill("import os; print(os.uname().nodename, 6 * 7)")
    jupyter.keyboard.press("Shift+Enter")
    expect(jupyter.locator(".jp-OutputArea-output")).to_have_text(re.compile(r"node\d 42"))
    with jupyter.expect_response(lambda it: it.request.method == "PUT" and "contents/Untitled" in it.url):
        jupyter.keyboard.press("Control+s")

    assert not any(jupyter.evaluate(_TRY_THE_CONSOLE, URL).values())
    assert "planted" not in {cookie["value"] for cookie in page.context.cookies()}

    click(page, "End")
    page.get_by_role("link", name="Files").click(timeout=120_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Untitled.ipynb").click()
    cell = json.loads(download.value.path().read_text())["cells"][0]
    assert "42" in str(cell["outputs"])
    assert jupyter.goto(f"{APPS_URL}/apps/{label}/lab").status == 409
    jupyter.close()
