"""Finding the programs of the pool's apps on this machine, and advertising them."""

import asyncio
import contextlib
import os
import shutil
import sysconfig

from caraway.agent.capabilities import Capabilities
from caraway.agent.environments.builders import any_job_can_run
from caraway.language.apps import machine_attribute
from caraway.protocol import DEFAULT_PATH, Capability

CAPABILITY = "Apps"
RECHECK_SECONDS = 60.0


def find_program(name: str) -> str | None:
    """Its full path: on the agent's PATH, or beside Caraway. One in a private folder is the last choice."""
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts"), *DEFAULT_PATH.split(":")]
    found = [
        path for folder in folders if os.path.isabs(folder) and (path := shutil.which(name, path=folder))
    ]
    return next(filter(_is_public, found), found[0] if found else None)


def _is_public(path: str) -> bool:
    with contextlib.suppress(OSError):
        return any_job_can_run(path) and any_job_can_run(os.path.realpath(path))
    return False


class InstalledApps:
    """Looks again when the pool's apps change, and each minute, so that installing one needs no restart."""

    def __init__(self, takes_roots_jobs: bool) -> None:
        self._takes_roots_jobs = takes_roots_jobs  # which can run a program in any folder
        self._programs: dict[str, str] = {}
        self._changed = asyncio.Event()

    def configure(self, programs: dict[str, str]) -> None:
        if programs != self._programs:
            self._programs = programs
            self._changed.set()

    async def advertise(self, capabilities: Capabilities) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SECONDS if self._programs else None):
                    await self._changed.wait()
            self._changed.clear()
            capabilities.set(CAPABILITY, await asyncio.to_thread(self.capability))

    def capability(self) -> Capability | None:
        found = {app: path for app, program in self._programs.items() if (path := find_program(program))}
        usable = [app for app, path in found.items() if self._takes_roots_jobs or _is_public(path)]
        words = [
            app if app in usable else f"not {app}, since other accounts cannot run {path}"
            for app, path in found.items()
        ]
        attributes = {machine_attribute(app): True for app in usable}
        return Capability(detail="; ".join(words), attributes={**attributes}) if found else None
