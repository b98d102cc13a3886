"""A long-running program under test, which can be stopped, killed and started again."""

from __future__ import annotations

import subprocess
from contextlib import suppress
from pathlib import Path

import psutil


class Process:
    def __init__(self, command: list[object], env: dict[str, str], log: Path) -> None:
        self.command = [str(word) for word in command]
        self.env = env
        self.log = log
        self._orphans: list[psutil.Process] = []
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                # Under nohup, or in a shell's background, it would inherit these as ignored
                ["env", "--default-signal=HUP,INT", *self.command],
                env=self.env,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def stop(self) -> None:
        """Send SIGTERM, and fail unless it exits. A second one cuts short an agent's wait for its jobs."""
        self._note_descendants()
        self._child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(3)
        self._child.terminate()
        try:
            self._child.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"{self.command} ignored SIGTERM for 30 s") from None

    def kill(self) -> None:
        """SIGKILL for this one process. Its children keep running until `close`."""
        self._note_descendants()
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        """Leave nothing running."""
        try:
            self.stop()
        finally:
            for orphan in self._orphans:
                with suppress(psutil.NoSuchProcess):  # psutil also raises this for a reused pid
                    orphan.kill()

    def _note_descendants(self) -> None:
        if self.alive:
            with suppress(psutil.NoSuchProcess):
                self._orphans += psutil.Process(self.pid).children(recursive=True)
