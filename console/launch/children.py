"""The processes that `caraway up` starts, keeps alive and stops."""

from __future__ import annotations

import ctypes
import json
import logging
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from caraway.agent.home import pid_file_in
from caraway.agent.supervisor import address
from caraway.cli.child_commands import caraway
from caraway.errors import CarawayError
from caraway.restarting import RESTART_SIGNAL
from console.common.home import write_private

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl
_STOP_SECONDS = 15
_RESTART_SECONDS = 1
_HOW_TO_HURRY = "A second Ctrl-C or SIGTERM kills them at once."


def wait_for(what: str, ready: Callable[[], object], seconds: float = 120) -> None:
    """Poll until `ready()` is true. After `seconds`, raise an error that names `what`."""
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise CarawayError(f"Gave up waiting for {what}, after {seconds:.0f} seconds.")
        time.sleep(0.05)


def allow_root_if_root() -> list[str]:
    """The flag that lets an agent run jobs as root, if this process is root."""
    return ["--allow-root"] if os.geteuid() == 0 else []


class Child:
    """A child process that is restarted when it ends.

    It has a session of its own, so that Ctrl-C reaches only `caraway up`, which stops its children in order.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        stop_signal: int = signal.SIGTERM,
        outlives_parent: bool = False,
        **options: Any,
    ) -> None:
        self.name = name
        self._command = command
        self._stop_signal = stop_signal
        self._options = options if outlives_parent else options | {"preexec_fn": self._end_with_parent}
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0

    def _end_with_parent(self) -> None:
        _prctl(_PR_SET_PDEATHSIG, self._stop_signal)

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def keep_alive(self) -> None:
        """Start the process unless it is running, or was started within the last second."""
        if self.alive or time.monotonic() < self._started_at + _RESTART_SECONDS:
            return
        if self._process:
            log.warning(
                "%s ended with status %s, and is being restarted.", self.name, self._process.returncode
            )
        self._started_at = time.monotonic()
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, start_new_session=True, **self._options
        )

    def _signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    def stop(self) -> None:
        self._signal(self._stop_signal)
        self._await_end()

    def _await_end(self) -> None:
        try:
            wait_for(self.name, lambda: not self.alive, _STOP_SECONDS)
        except CarawayError:
            self._signal(signal.SIGKILL)


class LocalAgent(Child):
    """This machine's agent. It outlives a killed server, so that jobs go on, and the next one adopts it."""

    def __init__(self, folder: Path, url: str, token: str) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        write_private(folder / "connection.json", json.dumps({"url": url, "token": token}))
        command = caraway("agent", f"--home={folder}", *allow_root_if_root(), "--allow-http")
        super().__init__("The agent", command, outlives_parent=True)
        self._folder = folder
        self._pid_file = pid_file_in(folder)

    @property
    def alive(self) -> bool:
        return super().alive or self._pid_file.holder() is not None

    def _signal(self, number: int) -> None:
        if super().alive:
            super()._signal(number)
        elif pid := self._pid_file.holder():
            os.kill(pid, number)

    def restart(self) -> None:
        """Have the agent take up the installed code. One that is only starting has that already."""
        if self._pid_file.is_ready:
            self._signal(RESTART_SIGNAL)

    def stop_after_jobs(self, has_jobs: Callable[[], bool], hurry: threading.Event) -> None:
        """Stop the agent, which gives each job its time to vacate. Setting `hurry` has it kill them."""
        self._ask_to_stop(has_jobs, hurry)
        if address.read(self._folder) and has_jobs():  # it was killed, and only another can stop its jobs
            with suppress(CarawayError):
                wait_for(self.name, self._start_if_gone, _STOP_SECONDS)
            self._ask_to_stop(has_jobs, hurry)

    def _start_if_gone(self) -> bool:
        """Returns whether the agent is ready for signals."""
        self.keep_alive()
        return self._pid_file.is_ready

    def _ask_to_stop(self, has_jobs: Callable[[], bool], hurry: threading.Event) -> None:
        self._signal(signal.SIGTERM)
        # An agent that this process started says in this terminal what it waits for. An adopted one cannot.
        explain_at = time.monotonic() + 1 if self._process is None else math.inf
        while self.alive and has_jobs() and not hurry.is_set():
            time.sleep(0.05)
            if time.monotonic() > explain_at:
                log.warning("Waiting for jobs to stop, each for its job_max_vacate_time. %s", _HOW_TO_HURRY)
                explain_at = math.inf
        if hurry.is_set():
            time.sleep(0.1)  # two signals that are pending together count as one
            self._signal(signal.SIGTERM)
        self._await_end()
