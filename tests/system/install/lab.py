"""Sets up a lab by the commands of docs/guides/lab.md, taken from the page."""

import base64
import compileall
import hashlib
import re
import shlex
import sys
from typing import NamedTuple

from playwright.sync_api import expect, sync_playwright

from benchmarks.files import script
from benchmarks.pools import until
from tests.browser.steps import HIDDEN_UNTIL_READY, click
from tests.support.manual import blocks, shows
from tests.support.paths import ROOT
from tests.system.install.network import SERVER_ADDRESS, SERVER_NAME, URL, Network

GUIDE = "docs/guides/lab.md"
PASSWORD = "a password for this test"


class Steps(NamedTuple):
    """The guide's blocks of commands, in its order."""

    install: str
    make_database: str
    install_files: str
    make_certificate: str
    trust_certificate: str
    start_server: str
    add_machines: str
    start_agent: str
    invite: str
    log_in: str
    run_first_job: str
    back_up: str
    doctor: str


def without_pip(commands):
    """The machines reach no package index, so /opt/caraway is a link to the tests' own installation."""
    return re.sub(r"^.*(-m venv|pip install).*\n", "", commands, flags=re.MULTILINE)


class Lab:
    """`page` is a browser on `laptop`, a sixth machine, signed in as the admin. `token` is the admin's."""

    def __init__(self, top, closing):
        self._top = top
        self._closing = closing
        self._steps = Steps(*blocks(GUIDE, "sh"))
        network = Network(top, closing)
        self.head = network.server
        self.machines = [self.head, *(network.add(f"node{number}") for number in range(1, 5))]
        self.laptop = network.add("laptop")
        self._install()
        invitation = self._start_server()
        self._start_agents()
        self.head.shell(self._steps.invite)
        self.page = self._open_browser()
        self.token = self._accept(invitation)

    def _install(self):
        # As pip would. The server's account cannot write bytecode, and would compile Caraway at each start.
        for package in ("caraway", "console", "scheduler"):
            compileall.compile_dir(ROOT / package, quiet=1)
        for machine in (*self.machines, self.laptop):
            machine.run("useradd", "--uid=59001", f"--home-dir={self._top}/ada", "ada")
            machine.run("ln", "--symbolic", sys.prefix, "/opt/caraway")
            machine.shell(without_pip(self._steps.install))
        self.head.run("install", "--directory", "--owner=ada", self._top / "ada")

    def _start_server(self):
        """Returns the link with which the admin chooses a password."""
        for commands in (self._steps.make_database, self._steps.install_files, self._steps.make_certificate):
            self.head.shell(commands)
        for machine in self.machines:
            machine.shell(self._steps.trust_certificate)
        return self.head.shell(self._steps.start_server).split()[-1]

    def _start_agents(self):
        tokens = re.findall(r"CARAWAY_AGENT_TOKEN=(\S+)", self.head.shell(self._steps.add_machines))
        for machine, token in zip(self.machines, tokens, strict=True):
            machine.shell(self._steps.start_agent.replace("=TOKEN", f"={token}"))

    def _open_browser(self):
        """It trusts this server's key and no other that is privately signed."""
        key = self.head.shell("openssl pkey -in /etc/caraway/tls/server.key -pubout")
        digest = hashlib.sha256(base64.b64decode("".join(key.splitlines()[1:-1]))).digest()
        flags = [
            f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}",
            f"--host-resolver-rules=MAP {SERVER_NAME} {SERVER_ADDRESS}",
            "--no-proxy-server",
        ]
        on_laptop = f'exec nsenter --target={self.laptop.pid} --net chromium-headless-shell "$@"'
        chromium = script(self._top / "chromium", on_laptop)
        playwright = self._closing.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        self._closing.callback(browser.close)
        expect.set_options(timeout=60_000)
        page = browser.new_page(base_url=URL)
        page.add_init_script(HIDDEN_UNTIL_READY)
        return page

    def _accept(self, invitation):
        """Choose a password, and return a new token."""
        until(lambda: self.head.curl(f"{URL}/readyz"), 120)
        self.page.goto(invitation)
        for field in self.page.locator("[type=password]").all():
            field.fill(PASSWORD)
        click(self.page, "Save and sign in")
        self.page.wait_for_url("/")
        self.page.goto("/account/")
        self.page.locator("#tokens").get_by_label("Name").fill("head")
        click(self.page, "Make token")
        return self.page.locator("#secret").inner_text()

    def run_first_job(self):
        """As the admin, on `head`: log in, apply the guide's rules, and see what it promises."""
        (rules,) = blocks(GUIDE, "ini")
        (promised,) = blocks(GUIDE, "text")
        (self._top / "ada/lab.conf").write_text(rules)
        commands = shlex.quote(f"cd\n{self._steps.log_in}{self._steps.run_first_job}condor_q")
        printed = self.head.shell(f"runuser -u ada -- bash -ec {commands}", stdin=self.token)
        assert shows(printed, promised), printed

    def back_up(self):
        return self.head.shell(self._steps.back_up)

    def doctor(self):
        return self.head.run("bash", "-ec", self._steps.doctor, check=False)
