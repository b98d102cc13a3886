"""The transfer plugins of FILETRANSFER_PLUGINS: asking each what it supports, and advertising that."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from typing import NamedTuple

from caraway.agent.accounts import AccountFinder
from caraway.agent.urls.plugin_ads import parse_ads
from caraway.language import urls
from caraway.language.strings import words
from caraway.protocol import DEFAULT_PATH, Capability
from caraway.transfer.bundles import printable

WORKING = "Transfer plugins"  # as the machine's page names them
BROKEN = "A transfer plugin"
QUERY_SECONDS = 20
CHECK_SECONDS = 60  # so that a plugin which is installed, fixed or removed is noticed
_ANSWER_BYTES = 1 << 16
_SCHEME = re.compile(r"[a-z][a-z0-9.-]{0,30}")


class Plugin(NamedTuple):
    path: str
    schemes: tuple[str, ...] = ()
    takes_many: bool = True  # HTCondor's MultipleFileSupport
    error: str = ""  # why it cannot be used


class MachinePlugins:
    """What this machine's plugins have answered. A plugin is asked again when its file changes."""

    def __init__(self, accounts: AccountFinder) -> None:
        self._accounts = accounts
        self._paths: tuple[str, ...] = ()
        self._changed = asyncio.Event()
        self._answers: dict[str, tuple[int, Plugin]] = {}  # with the file's ctime

    def configure(self, paths: tuple[str, ...]) -> None:
        if paths != self._paths:
            self._paths = paths
            self._changed.set()

    async def advertise(self, publish: Callable[[str, Capability | None], None]) -> None:
        """Keep the machine's list of schemes true, until cancelled."""
        while True:
            self._changed.clear()
            plugins = await asyncio.to_thread(self._check, self._paths) if self._paths else []
            errors = printable(" ".join(plugin.error for plugin in plugins if plugin.error))
            publish(WORKING, _capability(plugins))
            publish(BROKEN, Capability(error=errors) if errors else None)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CHECK_SECONDS):
                    await self._changed.wait()

    def by_scheme(self, paths: Iterable[str]) -> dict[str, Plugin]:
        """As in HTCondor, the last plugin that supports a scheme has it. It blocks."""
        return {scheme: plugin for plugin in map(self._describe, paths) for scheme in plugin.schemes}

    def _check(self, paths: Iterable[str]) -> list[Plugin]:
        """Only this asks a broken plugin again, so that one which hangs does not hold up every transfer."""
        return [self._describe(path, retries_broken=True) for path in paths]

    def _describe(self, path: str, retries_broken: bool = False) -> Plugin:
        try:
            changed_at = os.stat(path).st_ctime_ns
            known = self._answers.get(path)
            if known and known[0] == changed_at and not (known[1].error and retries_broken):
                return known[1]
            plugin = _plugin_from(path, *self._query(path))
        except OSError as error:
            return Plugin(path, error=f"{path} cannot be run: {error.strerror}.")
        except subprocess.TimeoutExpired:
            plugin = Plugin(path, error=f"{path} -classad did not end in {QUERY_SECONDS} seconds.")
        self._answers[path] = changed_at, plugin
        return plugin

    def _query(self, path: str) -> tuple[int, str]:
        """Run `path -classad`. A root agent lends it the reserved uid that runs no job."""
        uid = self._accounts.first_slot_uid if self._accounts.rules.can_switch else None
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                [path, "-classad"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": DEFAULT_PATH},
                user=uid,
                group=uid,
                extra_groups=None if uid is None else (),
                start_new_session=True,
            )
            try:
                status = process.wait(QUERY_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise
            return status, os.pread(output.fileno(), _ANSWER_BYTES, 0).decode(errors="replace")


def _plugin_from(path: str, status: int, answer: str) -> Plugin:
    if status:
        return Plugin(path, error=f"{path} -classad failed with status {status}.")
    ad = {name: value for part in parse_ads(answer) for name, value in part.items()}
    methods = ad.get("supportedmethods")
    schemes = tuple(filter(_SCHEME.fullmatch, words(methods.lower()))) if isinstance(methods, str) else ()
    if not schemes:
        return Plugin(path, error=f"{path} -classad names no SupportedMethods.")
    return Plugin(path, schemes, takes_many=ad.get("multiplefilesupport") is True)


def _capability(plugins: list[Plugin]) -> Capability | None:
    schemes = [scheme for plugin in plugins for scheme in plugin.schemes]
    if not schemes:
        return None
    methods = ",".join(dict.fromkeys([*urls.BUILT_IN_SCHEMES, *schemes]))
    return Capability(
        detail=printable(", ".join(dict.fromkeys(schemes))),
        attributes={urls.METHODS: printable(methods)},
    )
