"""A Caraway pool, started the way a user starts one. $CARAWAY names another `caraway` than this Python's."""

from __future__ import annotations

import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.pools.pool import Pool, clean_environment, sourced, until
from benchmarks.pools.process import Process
from console.launch.ports import reserved_port

CARAWAY = os.environ.get("CARAWAY") or str(Path(sys.executable).with_name("caraway"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_SIGN_IN = """
from django.test import Client
from scheduler.models import User
name = {name!r}
user = User.objects.get_or_create(username=name)[0] if name else User.objects.filter(is_superuser=True)[0]
client = Client()
client.force_login(user)
print(client.session.session_key)
"""


@dataclass(frozen=True)
class CarawayPool(Pool):
    """A test that stops the server or adds agents needs a pool of its own: see the `config` marker."""

    server: Process = field(repr=False)
    _closing: ExitStack = field(repr=False)

    @property
    def url(self) -> str:
        return self.env["CARAWAY_URL"]

    @property
    def token(self) -> str:
        """The first admin's API token."""
        return self.env["CARAWAY_TOKEN"]

    @property
    def pid(self) -> int:
        return self.server.pid

    def manage(self, *arguments: object, stdin: str | None = None) -> str:
        """Run a management command on this pool, and return what it printed."""
        return self.run(CARAWAY, *arguments, stdin=stdin).stdout

    def api(self, method: str, path: str, body: object = None, token: str | None = None) -> tuple[int, Any]:
        """Call /api/v1 + path, and return the status and the JSON answer."""
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        try:
            answer = _DIRECT.open(request, timeout=120)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, json.loads(answer.read() or "null")

    def session(self, username: str = "") -> str:
        """The key of a new session: the first admin's, or that of a plain user, who is made if need be."""
        return self.manage("shell", "-c", _SIGN_IN.format(name=username)).split()[-1]

    def page(self, path: str, form: dict[str, object] | None = None, session: str = "") -> str:
        """What the first admin's browser is shown at the path, or after sending the form there."""
        csrf = "x" * 32
        headers = {"Cookie": f"sessionid={session or self.session()}; csrftoken={csrf}", "X-CSRFToken": csrf}
        data = None if form is None else urllib.parse.urlencode(form).encode()
        with _DIRECT.open(urllib.request.Request(f"{self.url}{path}", data, headers), timeout=120) as answer:
            assert "/sign-in/" not in answer.url, f"{path} did not take the session"
            return str(answer.read().decode())

    def check(self) -> None:
        """Fail if an invariant is broken. Asking a running server is quicker than starting Django."""
        if self.server.alive:
            answer = self.api("GET", "/pool/violations")
            assert answer == (200, {"violations": []}), answer
        else:
            self.manage("check-pool")

    def stop(self) -> None:
        self.server.stop()

    def kill(self) -> None:
        """SIGKILL for `caraway up` alone."""
        self.server.kill()

    def start(self) -> None:
        """Start again after `stop` or `kill`, on the same home and port."""
        (self.home / "env.sh").unlink(missing_ok=True)
        self.server.start()
        self.wait_until_ready()

    def restart(self) -> None:
        self.stop()
        self.start()

    def wait_until_ready(self) -> None:
        self._wait_for(self.server, (self.home / "env.sh").exists)
        self.env.update(sourced(self.home / "env.sh"))
        self._wait_for(self.server, lambda: self.run("condor_status", "-af", "Name", check=False).stdout)

    def add_agent(self, name: str, *flags: str, through: tuple[str, ...] = (), **machine: object) -> Process:
        """Join another machine. `flags` go to `caraway agent`, and `machine` to `POST /machines`.

        `through` is a command that ends by becoming the agent, such as `env NAME=VALUE`.
        """
        status, invitation = self.api("POST", "/machines", {"name": name, **machine})
        assert status == 201, invitation
        top = self.home.parent
        command = [CARAWAY, "agent", "--url", self.url, "--home", top / name, "--allow-root", *flags]
        environment = clean_environment() | {"CARAWAY_AGENT_TOKEN": invitation["token"]}
        agent = Process([*through, *command], environment, top / f"{name}.log")
        self._closing.callback(agent.close)
        self._wait_for(agent, lambda: self.rows("condor_status", name, "-af", "Name"))
        return agent

    def add_web_process(self) -> str:
        """Start another web process, on the full stack. Returns its URL."""
        port = self._closing.enter_context(reserved_port())
        web = Process([CARAWAY, "web", "--port", port], self.env, self.home.parent / f"web-{port}.log")
        self._closing.callback(web.close)
        url = f"http://127.0.0.1:{port}"

        def answers() -> bool:
            with suppress(OSError), _DIRECT.open(f"{url}/healthz", timeout=120):
                return True
            return False

        self._wait_for(web, answers)
        return url

    @staticmethod
    def _wait_for(process: Process, ready: Any) -> None:
        try:
            until(lambda: not process.alive or ready(), 120, 0.1)
            assert process.alive, "it exited"
        except AssertionError as error:
            raise AssertionError(
                f"{process.command} did not come up: {error}\n{process.output()[-4000:]}"
            ) from None


@contextmanager
def caraway_pool(kind: str, home: Path, config: Path | None) -> Iterator[CarawayPool]:
    flags = ["--full"] if kind == "caraway-full" else []
    if config:
        flags.append(f"--config={config}")
    with reserved_port() as port, ExitStack() as closing:
        command = [CARAWAY, "up", "--home", home, "--port", port, *flags]
        server = Process(command, clean_environment(), home.with_suffix(".log"))
        closing.callback(server.close)
        pool = CarawayPool(kind, home, {}, server, closing)
        pool.wait_until_ready()
        yield pool
