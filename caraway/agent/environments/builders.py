"""The programs that this machine builds environments with."""

import os
import shutil
import stat
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import uv

from caraway.protocol import DEFAULT_PATH, Capability
from caraway.transfer.bundles import printable

ANSWER_SECONDS = 30


@dataclass(frozen=True)
class Program:
    path: str
    version: str


class Builders:
    """Each program is None until `find` has seen it run."""

    def __init__(self) -> None:
        self.uv: Program | None = None
        self.micromamba: Program | None = None
        self.python: Program | None = None  # of the environments that a requirements.txt gives

    def find(self) -> dict[str, Capability]:
        """Try each builder, and return what the machine is to advertise."""
        capabilities = {"uv": self._find_uv()}
        usual_folders = f"{os.environ.get('PATH', '')}:{DEFAULT_PATH}:{os.path.expanduser('~/.local/bin')}"
        if path := shutil.which("micromamba", path=usual_folders):
            try:
                self.micromamba = _tried(path)
                found = Capability(detail=self.micromamba.version, attributes={"HasMicromamba": True})
            except (OSError, subprocess.SubprocessError) as error:
                found = Capability(error=printable(str(error)))
            capabilities["micromamba"] = found
        return capabilities

    def _find_uv(self) -> Capability:
        try:
            self.uv = _tried(uv.find_uv_bin())
            self.python = _tried(_python())
        except (OSError, subprocess.SubprocessError) as error:
            return Capability(error=printable(str(error)))
        detail = f"{self.uv.version}, with Python {self.python.version}"
        return Capability(detail=detail, attributes={"HasUv": True})


def _tried(path: str) -> Program:
    answer = subprocess.check_output(
        [path, "--version"], stdin=subprocess.DEVNULL, timeout=ANSWER_SECONDS, errors="replace"
    )
    version = next((word for word in answer.split() if word[0].isdigit()), "unknown")
    return Program(os.path.realpath(path), printable(version[:40]))


def _python() -> str:
    """The agent's own Python, unless that is in a private folder."""
    for path in (sys.executable, shutil.which("python3", path=DEFAULT_PATH)):
        if path and any_job_can_run(os.path.realpath(path)):
            return os.path.realpath(path)
    raise OSError("There is no Python that every account can run. Install the system's python3.")


def any_job_can_run(path: str) -> bool:
    if os.geteuid() != 0:  # every job has the agent's own account
        return True
    return all(part.stat().st_mode & stat.S_IXOTH for part in (Path(path), *Path(path).parents))
