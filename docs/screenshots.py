"""Takes the pictures in docs/images from a `caraway demo` of its own. Needs chromium-headless-shell."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

IMAGES = Path(__file__).with_name("images")
WARM_UP_SECONDS = 75  # for the charts to have some history, and the DAG to be half done
TRAINING = """executable = /bin/sh
arguments = "-c 'mkdir plots; for n in `seq 99`; do echo epoch $n done | tee model.pt; sleep 1; done'"
+InteractiveJob = true
queue"""


def take(page: Page, password: str) -> None:
    page.goto("/sign-in/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("/")

    def newest(name: str) -> dict:
        return page.request.get("/api/v1/submissions", params={"name": name}).json()["submissions"][0]

    for name, path in {
        "overview": "/",
        "dag": f"/submissions/{newest('mosaic')['id']}/",
        "submissions": "/submissions/",
        "job": f"/jobs/{newest('ocean model')['cluster']}.0/",
    }.items():
        page.goto(path, wait_until="networkidle")
        if name == "job":
            page.get_by_text("% done").first.wait_for()
        page.screenshot(path=IMAGES / f"{name}.png")
    take_interactive(page)


def take_interactive(page: Page) -> None:
    """Last, since it makes room on the demo's busy pool."""
    headers = json.loads(page.locator("body").get_attribute("hx-headers"))
    knobs = {"INTERACTIVE_ROOM": "cpus=2, memory=2G", "INTERACTIVE_ROOM_JOBS_PER_OWNER": "2"}
    page.request.patch(
        "/api/v1/configuration", data={"knobs": knobs}, headers=headers, fail_on_status_code=True
    )
    page.request.post(
        "/api/v1/jobs/actions/remove", data={"all": True}, headers=headers, fail_on_status_code=True
    )

    page.set_viewport_size({"width": 1280, "height": 520})
    page.goto("/interactive/")
    page.get_by_role("button", name="Start JupyterLab").click()
    page.get_by_role("link", name="Open", exact=True).wait_for()
    page.reload(wait_until="networkidle")
    page.screenshot(path=IMAGES / "interactive.png")

    job = page.request.post("/api/v1/submissions", data={"description": TRAINING}, headers=headers).json()
    page.goto(f"/jobs/{job['cluster']}.0/terminal/")
    page.get_by_text("Connected", exact=True).wait_for()
    page.keyboard.type("PS1='\\W\\$ '; clear\n")
    for command in ("ls -l --color", "tail -n 3 _condor_stdout", "ps -o pid,time,rss,comm $_CONDOR_JOB_PIDS"):
        page.wait_for_timeout(1000)
        page.keyboard.type(f"{command}\n")
    page.wait_for_timeout(1000)
    page.screenshot(path=IMAGES / "terminal.png")


def main() -> None:
    command = [Path(sys.executable).with_name("caraway"), "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line)))
            password = next(demo.stdout).split()[-1]
            time.sleep(WARM_UP_SECONDS)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))
                take(browser.new_page(base_url=url, viewport={"width": 1280, "height": 800}), password)
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
