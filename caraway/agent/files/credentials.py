"""A run's credentials: reading them where their owner keeps them, and keeping the job's copies fresh."""

import asyncio
import contextlib
import errno
import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from caraway.agent.failures import RunFailure
from caraway.agent.files.transfer_client import GivenUp, TransferClient
from caraway.agent.files.transfer_retries import RetryTracker
from caraway.agent.runs.live_run import Run
from caraway.clock import steady_time
from caraway.errors import BadInput
from caraway.language.credential_names import MAX_BYTES, PROXY
from caraway.language.text_files import stream_text
from caraway.protocol import CREDENTIALS_FOLDER, Credentials, Destination
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import Entry, FileError, Item, Kind, trying_to
from caraway.transfer.writer import land

POLL_SECONDS = 0.5

Contents = dict[str, bytes]
"""By submit command."""


@dataclass
class CredentialReader:
    """Reads a run's credentials. It blocks. A file crosses the network again only if it has changed."""

    run: Run
    transfer_client: TransferClient
    _latest: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # by command, with its fingerprint

    def read(self, retries: RetryTracker | None = None) -> Contents:
        """Raises FileError or GivenUp."""
        run = self.run
        credentials = run.spec.credentials
        assert credentials and run.account
        known = [fingerprint for fingerprint, _ in self._latest.values()]
        if credentials.origin:
            self.transfer_client.call(
                f"runs/{run.spec.id}/credentials",
                lambda: msgspec.json.encode(known),
                lambda reply: self._take(credentials, bundles.decode(reply)),
                run.stopped,
                retries,
            )
        else:
            with run.account.acting():
                self._take(credentials, reader.supply(credentials.sources, known, None))
        return {command: data for command, (_, data) in self._latest.items()}

    def _take(self, credentials: Credentials, items: Iterable[Item]) -> None:
        sources = iter(credentials.sources)
        fingerprint = command = ""
        for entry, pieces in items:
            if entry.kind in (Kind.PART, Kind.KNOWN):
                fingerprint = entry.text
                command = next(sources, credentials.sources[-1]).name
            elif entry.kind is Kind.FILE and entry.name == command and 0 < entry.size <= MAX_BYTES:
                self._latest[command] = fingerprint, b"".join(pieces)
            else:
                cause = f"{command} must name a file that is not empty, of at most {MAX_BYTES:,} bytes"
                raise FileError(cause, errno.EINVAL)

    def texts(self, commands: tuple[str, ...]) -> dict[str, str]:
        """The one word in each of these that the run has, as it is now. Raises FileError or GivenUp."""
        credentials = self.run.spec.credentials
        if not credentials or all(source.name not in commands for source in credentials.sources):
            return {}
        try:
            self.read()
        except FileError:  # what was read at the start may still be good
            if len(self._latest) < len(credentials.sources):
                raise
        return {name: _word(name, data) for name, (_, data) in self._latest.items() if name in commands}

    def provide(self, retries: RetryTracker) -> None:
        """Give a run that is about to start its copies. Raises RunFailure or GivenUp."""
        retries.is_input = True
        try:
            _install(self.run, self.read(retries))
        except FileError as error:
            reason = f"Cannot give the job its credentials: {error}"
            raise RunFailure(reason, HoldCode.TransferInputError, error.errno) from error


def _word(command: str, data: bytes) -> str:
    with contextlib.suppress(BadInput):
        word = stream_text(io.BytesIO(data), command).strip()
        if word and word.isascii() and word.isprintable() and " " not in word:
            return word
    raise FileError(
        f"the file that {command} names must hold the key or token, and nothing else", errno.EINVAL
    )


def _install(run: Run, contents: Contents) -> None:
    """Each copy is replaced at a stroke, so the job never reads half of one."""
    assert run.spec.credentials and run.account
    folder = f"{run.folder}/{CREDENTIALS_FOLDER}"
    items = [
        (Entry(Kind.FILE, os.fsencode(name), len(contents[command]), 0o600), [contents[command]])
        for command, name in run.spec.credentials.file_names.items()
    ]
    if items:
        with run.account.acting():
            with trying_to("make", folder), contextlib.suppress(FileExistsError):
                os.mkdir(folder, 0o700)
            land(items, Destination(folder=folder), "credential")


def link_proxy(run: Run) -> None:
    """HTCondor has the proxy at the top of the scratch folder, where scripts look for it by name."""
    assert run.spec.credentials and run.account
    if name := run.spec.credentials.file_names.get(PROXY):
        with contextlib.suppress(OSError), run.account.acting():  # an input may have the name
            os.symlink(f"{CREDENTIALS_FOLDER}/{name}", f"{run.folder}/{name}")


class _Watch:
    """The runs on this machine that have the same credentials, for which one check serves."""

    def __init__(self, source: CredentialReader) -> None:
        self.source = source
        self.checked_at = steady_time()
        self.checking: asyncio.Task[None] | None = None
        self._given: dict[int, Contents] = {}  # by run

    def check(self, runs: list[Run]) -> None:
        """A file that cannot be read leaves the jobs with the copies that they have. It blocks."""
        self.source.run = runs[0]
        try:
            contents = self.source.read()
        except (FileError, GivenUp, BadInput):
            return
        earlier, self._given = self._given, {}
        for run in runs:
            with contextlib.suppress(FileError):
                if earlier.get(run.spec.id) != contents and not run.stopped.is_set():
                    _install(run, contents)
                self._given[run.spec.id] = contents


async def keep_fresh(live: Mapping[int, Run], transfer_client: TransferClient) -> None:
    """Pass each change of a credential on to the running jobs that have it, until cancelled."""
    watches: dict[tuple[str, Credentials], _Watch] = {}
    while True:
        await asyncio.sleep(POLL_SECONDS)
        groups: dict[tuple[str, Credentials], list[Run]] = {}
        for run in live.values():
            credentials = run.spec.credentials
            if credentials and credentials.file_names and run.started_at and not run.stopped.is_set():
                groups.setdefault((run.spec.owner, credentials), []).append(run)
        watches = {
            key: watches.get(key) or _Watch(CredentialReader(runs[0], transfer_client))
            for key, runs in groups.items()
        }
        for key, watch in watches.items():
            is_due = steady_time() - watch.checked_at >= key[1].check_seconds
            if is_due and (watch.checking is None or watch.checking.done()):
                watch.checked_at = steady_time()
                watch.checking = asyncio.create_task(asyncio.to_thread(watch.check, groups[key]))
