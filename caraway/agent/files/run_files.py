"""One run's files, and sending its outputs and streams. All of it blocks, so it runs on worker threads.

inputs.py brings its files in, and saved_work.py sends what its next run is to start from.
"""

import contextlib
import errno
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Protocol

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure
from caraway.agent.files import counting, new_files
from caraway.agent.files.core_files import name_core_file
from caraway.agent.files.input_cache import InputCache
from caraway.agent.files.transfer_client import TransferClient, success, until_stopped
from caraway.agent.files.transfer_retries import RetryTracker
from caraway.protocol import LANDED_LENGTH, Route, Source, Transfer, TransferStats
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import Entry, FileError, Item, Kind, SenderFailed, trying_to
from caraway.transfer.reader import Allowance, Found
from caraway.transfer.url_targets import url_for
from caraway.transfer.writer import land

Items = Callable[[], Iterable[Item]]
_SENDERS = {Route.RELAYED: "the access point", Route.KEPT: "the server's spool"}
OUTPUTS_KEPT = "The job has finished, and its outputs are kept: release it to deliver them without a new run."


class UrlMover(Protocol):
    """Moves the files that go by URL: see urls/run_urls.py."""

    def fetch(self) -> None: ...
    def send(self, outputs: Iterable[Found]) -> None: ...


class RunFiles(msgspec.Struct, kw_only=True):
    """Carries out one run's Transfer."""

    run: int
    job: str
    plan: Transfer
    account: Account
    scratch: str
    directory: str
    streams: dict[str, str]  # the file that each is written to
    machine: str
    transfer_client: TransferClient
    cache: InputCache
    stopped: threading.Event
    await_lease: Callable[[], None]
    retries: Callable[[str], RetryTracker]  # given what is transferred
    received: TransferStats
    delivered: TransferStats
    urls: UrlMover | None = None
    before: new_files.Snapshot = {}  # the scratch folder as it was with only the inputs in it
    left_behind: list[str] = []
    landed: str = ""
    sent: dict[str, int] = {}  # by stream, how many bytes have been streamed
    sending: threading.Lock = msgspec.field(default_factory=threading.Lock)

    def timing(self, stats: TransferStats) -> contextlib.AbstractContextManager[None]:
        """Time a transfer. A job that runs outside its scratch folder has none but of its streams."""
        return counting.timing(stats) if self.directory == self.scratch else contextlib.nullcontext()

    def deliver(self, what: str, items: Items, retries: RetryTracker | None = None) -> None:
        path = f"runs/{self.run}/{what}"
        retries = retries or self.retries("a job's outputs")
        with counting.counting(self.delivered) as counter:
            body = partial(self._encoded, lambda: counter.counted(items()))
            self.transfer_client.call(path, body, success, self.stopped, retries)

    def where(self, error: FileError) -> str:
        """Words for the place at which a transfer failed."""
        if type(error) is SenderFailed and self.plan.route in _SENDERS:
            return _SENDERS[self.plan.route]
        return f"execution point {self.machine}"

    def send_out(self, status: int) -> None:
        """Send a finished job's outputs and streams. `status` is its exit code, or its signal negated.

        Raises RunFailure if an output cannot be sent. The streams come back even then.
        """
        errors: list[FileError] = []
        have_come_back = False
        wanted = self.plan.only_with_exit_code in (None, status)
        if status < 0:
            self._add_core_file()

        def found() -> Iterable[Found]:
            return self._outputs(errors) if wanted else ()

        def outputs() -> Iterable[Item]:
            return self._noting_landed(reader.opened(filter(self._comes_back, found())))

        try:
            self._send(outputs)
            have_come_back = True
            if self.urls:
                self.urls.send(found())
        except FileError as error:
            kept = self._keep_undelivered(lambda: self._noting_landed(reader.opened(found())), errors)
            if not have_come_back:
                with contextlib.suppress(FileError):
                    self._send(_no_outputs)
            self._note_left_behind(outputs_landed=wanted and kept)
            raise self._output_failure(error, status, kept) from error
        self._note_left_behind(outputs_landed=wanted)
        if errors:
            raise self._output_failure(errors[0], status)

    def _comes_back(self, found: Found) -> bool:
        return not (self.plan.urls and url_for(self.plan.urls, found.entry.name))

    def _keep_undelivered(self, outputs: Items, errors: list[FileError]) -> bool:
        """Have the spool keep what a folder or a URL refused. Returns whether it has the whole result."""

        def items() -> Iterator[Item]:
            yield from outputs()
            if errors:
                raise errors[0]
            for stream in self.plan.destination.streams | (self.plan.urls.streams if self.plan.urls else {}):
                yield from self._stream(stream, {})

        if self.plan.route is Route.KEPT and not self.plan.sends_to_urls:
            return False
        with self.sending:
            self.sent = {}  # so that streamed ones are kept from their start
            try:
                self.deliver("undelivered", items)
            except FileError:
                return False
        return True

    def _add_core_file(self) -> None:
        """Add a core file to the outputs. As in HTCondor, it comes back whatever the job lists."""
        listed = self.plan.outputs
        untouched = {*self.before, *(source.path for source in listed or ())}
        with contextlib.suppress(OSError), self.account.acting():
            if name := name_core_file(self.scratch, self.job, untouched):
                self.plan.outputs = None if listed is None else [*listed, Source(name, name)]

    def _output_failure(self, error: FileError, status: int, kept: bool = False) -> RunFailure:
        reason = f"Transfer output files failure at {self.where(error)}: {error}"
        if isinstance(error, NotMade):
            ending = f"exited with code {status}" if status >= 0 else f"was killed by signal {-status}"
            reason = f"The job {ending} {'before it had made' if status else 'but did not make'} its output"
            reason += f" '{error}' on execution point {self.machine}."
            reason += " Its standard error may say why." if status else " Check transfer_output_files."
        if kept:
            with_outputs = RunFailure(f"{reason}. {OUTPUTS_KEPT}", HoldCode.TransferOutputError, error.errno)
            with_outputs.failure.outputs_kept = True
            return with_outputs
        if error.errno == errno.EFBIG and self.plan.most_output_bytes is not None:
            return RunFailure(reason, HoldCode.MaxTransferOutputSizeExceeded)
        return RunFailure(reason, HoldCode.TransferOutputError, error.errno)

    def _outputs(self, errors: list[FileError]) -> Iterator[Found]:
        """Yield the outputs. A missing one is noted in `errors`, and the others still come back."""
        errors.clear()
        allowance = Allowance(self.plan.most_output_bytes, "max_transfer_output_mb")
        for source in self.output_sources():
            path = os.path.join(self.directory, source.path)
            if os.path.lexists(path):
                for found in new_files.without_credentials(reader.walk(source, path), self.scratch):
                    yield from allowance.spend([found]) if self._comes_back(found) else [found]
            elif not self.plan.may_lack_outputs:
                errors.append(NotMade(source.path, errno.ENOENT))

    def _noting_landed(self, outputs: Iterable[Item]) -> Iterator[Item]:
        """Note which files go to the owner's folder. The server cannot tell them from the others there."""
        self.landed = ""
        for entry, pieces in outputs:
            is_wanted = self.plan.route is not Route.KEPT and len(self.landed) < LANDED_LENGTH
            if is_wanted and entry.kind is Kind.FILE and entry.name.isprintable():
                self.landed += f"{entry.name[:LANDED_LENGTH]}\n"
            yield entry, pieces

    def output_sources(self) -> list[Source]:
        if self.plan.outputs is not None:
            return self.plan.outputs
        with trying_to("read", self.scratch):
            names = new_files.to_send(self.before, self.scratch, self.plan.with_folders)
        return [Source(name, name) for name in names]

    def _note_left_behind(self, outputs_landed: bool) -> None:
        if self.directory != self.scratch:  # which then holds only temporary files
            return
        with contextlib.suppress(OSError, FileError), self.account.acting():
            sent = [source.path for source in self.output_sources()] if outputs_landed else []
            self.left_behind = new_files.left_behind(self.before, self.scratch, sent)

    def send_streams(self) -> None:
        """Send only the streams of a run that was stopped. What it printed may show why it had to be."""
        with contextlib.suppress(FileError):
            self._send(_no_outputs)

    def send_growth(self) -> None:
        """Send what has been added to the streamed streams."""
        with contextlib.suppress(FileError):  # the run's last transfer will report it
            self._send(_no_outputs, only_streamed=True)

    def _send(self, outputs: Items, only_streamed: bool = False) -> None:
        plan = self.plan
        sizes = dict[str, int]()

        def items() -> Iterator[Item]:
            yield from outputs()
            for stream in plan.streamed if only_streamed else plan.destination.streams:
                yield from self._stream(stream, sizes)

        with self.sending:
            if plan.route is Route.DIRECT:
                with self.account.acting(), counting.counting(self.delivered) as counter:
                    counted = until_stopped(self.stopped, counter.counted(items()))
                    land(self._while_leased(counted), plan.destination, self.job)
            elif self._needs_a_call(items, only_streamed):
                self.deliver("outputs", items)
                self.sent = self.sent | {stream: sizes[stream] for stream in plan.streamed if stream in sizes}

    def _while_leased(self, items: Iterable[Item]) -> Iterator[Item]:
        """Pass the items on only while the run has its lease.

        On the direct route, nothing else stops a run that was given up from overwriting later outputs.
        """
        for item in items:
            self.await_lease()
            yield item
        self.await_lease()

    def _needs_a_call(self, items: Items, only_streamed: bool) -> bool:
        """Whether there is anything to send. In the spool, a missing stream reads as an empty one."""
        plan = self.plan
        if plan.route is Route.KEPT:
            if plan.ran_before or plan.passes_streams_on:
                return True
        elif not only_streamed and plan.destination.streams:
            return True
        with self.account.acting():
            return any(entry.size or entry.kind is not Kind.STREAM for entry, _ in items())

    def _stream(self, stream: str, sizes: dict[str, int]) -> Iterator[Item]:
        """Yield the part of a stream that has not been sent, and note the stream's size in `sizes`."""
        try:
            file = reader.open_regular(self.streams[stream])
        except OSError:  # the job deleted it, or it is a device
            yield Entry(Kind.STREAM, stream.encode(), offset=self.sent.get(stream, 0)), ()
            return
        with file:
            size = sizes[stream] = os.fstat(file.fileno()).st_size
            sent = self.sent.get(stream, 0)
            offset = file.seek(sent if size >= sent else 0)  # the job may have truncated it
            entry = Entry(Kind.STREAM, stream.encode(), size - offset, offset=offset)
            yield entry, reader.pieces_of(file, entry.size, stream)

    def _encoded(self, items: Items) -> Generator[bytes, None, None]:
        with self.account.acting():
            yield from bundles.encode(until_stopped(self.stopped, items()), send_errors=False)


def _no_outputs() -> Iterable[Item]:
    return ()


class NotMade(FileError):
    """The job did not make a file that it lists. The message is only the file's name."""
