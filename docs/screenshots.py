"""Takes the pictures in docs/images from a `caraway demo` of its own. Needs chromium-headless-shell."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

IMAGES = Path(__file__).with_name("images")
WARM_UP_SECONDS = 75  # for the charts to have some history, and the DAG to be half done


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
