"""One run's files by URL: choosing what moves each, trying again, and counting. It blocks.

The libraries behind it are large, so this is imported only for a run that has such files.
"""

import contextlib
import errno
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from caraway.agent.files.credentials import CredentialReader
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.files.transfer_retries import RetryTracker
from caraway.agent.runs.setup import Setup
from caraway.agent.urls.built_in import BuiltIn
from caraway.agent.urls.errors import TryFailed, UrlError, UrlFile, action
from caraway.agent.urls.plugin_calls import PluginCall
from caraway.agent.urls.plugins import MachinePlugins, Plugin
from caraway.language import urls
from caraway.protocol import Source, UrlTransfer
from caraway.transfer import reader
from caraway.transfer.bundles import FileError, Kind, trying_to
from caraway.transfer.url_targets import url_for

PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)  # seconds between tries
PLUGIN_PAUSES = (0.5, 2.0)  # most plugins retry by themselves
LONGEST_PAUSE = 60.0  # whatever the server asks for

Attempt = Callable[[list[UrlFile]], dict[UrlFile, TryFailed]]


@dataclass
class RunUrls:
    """Carries out a UrlTransfer. `fetch` and `send` raise FileError or GivenUp."""

    plan: UrlTransfer
    setup: Setup
    plugins: MachinePlugins
    credentials: CredentialReader
    await_lease: Callable[[], None]
    retries: Callable[[str], RetryTracker]
    _moved: set[tuple[UrlFile, bool]] = field(default_factory=set)

    def fetch(self) -> None:
        run = self.setup.run
        assert run.account
        if not self.plan.inputs:
            return
        files = [UrlFile(file.url, f"{run.folder}/{file.name}") for file in self.plan.inputs]
        with self.setup.showing("Fetching its inputs by URL"):
            self._move(files, is_upload=False)
        for program in (file.name for file in self.plan.inputs if file.program):
            with run.account.acting(), trying_to("write", program):
                os.chmod(os.path.realpath(f"{run.folder}/{program}"), 0o755)

    def send(self, outputs: Iterable[reader.Found]) -> None:
        """Send the outputs and streams that have URLs, but for those that an earlier call has sent."""
        run = self.setup.run
        assert run.account
        if not self.plan.has_outputs:
            return
        with run.account.acting():
            regular = (found for found in outputs if found.entry.kind is Kind.FILE)
            files = [UrlFile(url, it.path) for it in regular if (url := url_for(self.plan, it.entry.name))]
            streams = (UrlFile(url, run.streams[stream]) for stream, url in self.plan.streams.items())
            files += [file for file in streams if os.path.isfile(file.path)]  # the job may have deleted one
        self._move([file for file in files if (file, True) not in self._moved], is_upload=True)

    def _move(self, files: list[UrlFile], is_upload: bool) -> None:
        secrets = functools.cache(self.credentials.texts)
        built_in = BuiltIn(self.setup.run, self.plan, is_upload, secrets)
        retries = self.retries("a job's outputs" if is_upload else "a job's inputs")
        with contextlib.closing(built_in), contextlib.closing(retries):
            for plugin, batch in self._batches(files, is_upload):
                if plugin:
                    call = PluginCall(self.setup, plugin, is_upload, self.plan.environment)
                    self._persist(call.attempt, batch, PLUGIN_PAUSES, is_upload, retries)
                else:
                    self._persist(built_in.attempt, batch, PAUSES, is_upload, retries)

    def _batches(
        self, files: list[UrlFile], is_upload: bool
    ) -> Iterator[tuple[Plugin | None, list[UrlFile]]]:
        """Yield the files of each call, with their plugin. The job's own comes before the machine's."""
        run = self.setup.run
        if files and not run.settings.transfers_urls:
            cause = "this machine has ENABLE_URL_TRANSFERS = false"
            raise UrlError(files[0], is_upload, TryFailed(cause, errno.EPERM, is_local=True))
        plugins = self.plugins.by_scheme(run.settings.transfer_plugins)
        plugins |= {scheme: Plugin(f"{run.folder}/{name}") for scheme, name in self.plan.plugins.items()}
        groups: dict[Plugin | None, list[UrlFile]] = {}
        for file in files:
            scheme = urls.scheme_of(file.url)
            if scheme not in plugins and scheme not in urls.BUILT_IN_SCHEMES:
                cause = f"this machine has no transfer plugin for {scheme}://"
                raise UrlError(file, is_upload, TryFailed(cause, errno.EPROTONOSUPPORT, is_local=True))
            groups.setdefault(plugins.get(scheme), []).append(file)
        for plugin, group in groups.items():
            for batch in [group] if plugin and plugin.takes_many else ([file] for file in group):
                yield plugin, batch

    def _persist(
        self,
        attempt: Attempt,
        files: list[UrlFile],
        pauses: tuple[float, ...],
        is_upload: bool,
        retries: RetryTracker,
    ) -> None:
        """Try until all are moved. The pauses begin afresh after a try that got further."""
        tries = setbacks = 0
        while True:
            if is_upload:  # a run that was given up must not overwrite a later run's outputs
                self.await_lease()
            failures = attempt(files)
            tries += 1
            for file in files:
                if file not in failures:
                    self._count(file, is_upload)
            if not failures:
                return
            file, failure = next(iter(failures.items()))
            if failure.has_advanced or len(failures) < len(files):
                setbacks = 0
            if not failure.is_transient or setbacks == len(pauses):
                raise UrlError(file, is_upload, failure, tries)
            retries.wait(f"cannot {action(file, is_upload)}: {failure}")
            if self.setup.run.stopped.wait(max(pauses[setbacks], min(failure.least_pause, LONGEST_PAUSE))):
                raise GivenUp
            setbacks += 1
            files = list(failures)

    def _count(self, file: UrlFile, is_upload: bool) -> None:
        run = self.setup.run
        assert run.account
        self._moved.add((file, is_upload))
        size = 0
        with contextlib.suppress(FileError), run.account.acting():  # a plugin may fetch a folder
            size = sum(found.entry.size for found in reader.walk(Source(file.path, "file")))
        (run.outputs if is_upload else run.inputs).add(urls.scheme_of(file.url), size)
