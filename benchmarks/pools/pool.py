"""What pools of every kind have in common."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_OF_ANOTHER_POOL = ("CARAWAY_", "CONDOR_CONFIG", "DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE")


@dataclass(frozen=True)
class Pool:
    kind: str
    home: Path
    env: dict[str, str] = field(repr=False)

    @property
    def pid(self) -> int:
        """The id of the process that all the pool's others descend from."""
        return int((self.home / "run/master.pid").read_text())

    def run(
        self,
        *command: object,
        cwd: Path | None = None,
        stdin: str | None = None,
        check: bool = True,
        timeout: float = 300,
    ) -> subprocess.CompletedProcess[str]:
        words = [str(word) for word in command]
        done = subprocess.run(
            words,
            cwd=cwd or self.home.parent,
            env=self.env,
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and done.returncode:
            raise AssertionError(
                f"{words} exited {done.returncode}: {done.stdout[-400:]}{done.stderr[-1600:]}"
            )
        return done

    def submit(self, text: str, cwd: Path, *flags: str) -> int:
        """Submit the description and return its cluster id."""
        out = self.run("condor_submit", "-terse", *flags, "-", cwd=cwd, stdin=text).stdout
        return int(out.split(".")[0])

    def rows(self, tool: str, *arguments: object) -> list[str]:
        return self.run(tool, *arguments).stdout.splitlines()

    def scratch(self) -> Path:
        """A new folder that the submitter and the job can both write."""
        folder = Path(tempfile.mkdtemp(dir=self.home.parent, prefix="work-"))
        folder.chmod(0o777)
        return folder

    def check(self) -> None:
        """Fail if the pool's records break its rules. HTCondor has no such check."""


def until(check: Callable[[], T], seconds: float = 40, every: float = 0.5) -> T:
    """Return check's first truthy result; fail once the time is up.

    The first few tries come sooner, unless the check is slow: on a busy machine it would hold up the work
    that it waits for.
    """
    began = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still {result!r} after {seconds} s"
        time.sleep(min(every / 16 + waited / 2, every))
    return result


def clean_environment() -> dict[str, str]:
    """This process's environment, without the variables that lead to some other pool."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OF_ANOTHER_POOL)}
    return kept | {"CARAWAY_CONTAINER_RUNTIMES": ""}  # or each of the tests' many agents would try them


def sourced(script: Path) -> dict[str, str]:
    """The environment of a shell that has read the script."""
    command = ["bash", "-c", '. "$0" && env -0', str(script)]
    listing = subprocess.check_output(command, env=clean_environment(), text=True)
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
