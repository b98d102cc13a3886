"""One run's files: into its scratch folder, and out again. All of it blocks, so it runs on worker threads."""

import contextlib
import errno
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure
from caraway.agent.files import new_files
from caraway.agent.files.core_files import name_core_file
from caraway.agent.files.input_cache import InputCache, Part
from caraway.agent.files.transfer_client import Body, TransferClient, success, unless
from caraway.agent.files.transfer_retries import Setbacks
from caraway.protocol import Route, Source, Transfer
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import Entry, FileTrouble, Item, Kind, Readable, SenderFailed, trying_to
from caraway.transfer.reader import Allowance
from caraway.transfer.writer import land, unpack

Items = Callable[[], Iterable[Item]]
_FAR_SIDES = {Route.RELAYED: "the access point", Route.KEPT: "the server's spool"}
OUTPUTS_KEPT = "The job has finished, and its outputs are kept: release it to deliver them without a new run."


class RunFiles(msgspec.Struct, kw_only=True):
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
    setbacks: Callable[[str], Setbacks]  # given what is transferred
    before: new_files.Snapshot = {}
    left_behind: list[str] = []
    sent: dict[str, int] = {}  # bytes of each streamed one
    sending: threading.Lock = msgspec.field(default_factory=threading.Lock)

    def bring_in(self) -> None:
        try:
            if self.plan.inputs:
                self._bring_inputs()
                with self.account.acting(), trying_to("read", self.scratch):
                    self.before = new_files.note_inputs(self.scratch)
            if self.plan.carries_on and self.plan.ran_before:
                self._fetch("earlier-work", None, self._unpack_bundle)
        except FileTrouble as trouble:
            reason = f"Transfer input files failure at {self._side(trouble)}: {trouble}"
            if trouble.errno == errno.EFBIG and self.plan.most_input_bytes is not None:
                raise RunFailure(reason, HoldCode.MaxTransferInputSizeExceeded) from trouble
            raise RunFailure(reason, HoldCode.TransferInputError, trouble.errno) from trouble

    def _fetch(self, what: str, body: Body | None, take: Callable[[Readable], None]) -> None:
        setbacks = self.setbacks("a job's inputs")
        setbacks.is_input = True
        self.transfer_client.call(f"runs/{self.run}/{what}", body, take, self.stopped, setbacks)

    def _deliver(self, what: str, items: Items) -> None:
        path, setbacks = f"runs/{self.run}/{what}", self.setbacks("a job's outputs")
        self.transfer_client.call(path, lambda: self._encoded(items), success, self.stopped, setbacks)

    def _side(self, trouble: FileTrouble) -> str:
        far = _FAR_SIDES.get(self.plan.route) if isinstance(trouble, SenderFailed) else None
        return far or f"execution point {self.machine}"

    def _bring_inputs(self) -> None:
        plan = self.plan
        if plan.route is Route.DIRECT:
            files = itertools.chain.from_iterable(map(reader.walk, plan.inputs))
            self._unpack(
                reader.opened(Allowance(plan.most_input_bytes, "max_transfer_input_mb").spend(files))
            )
        elif plan.shared_by is None:
            self._fetch("inputs", lambda: b"[]", self._unpack_bundle)
        else:
            with self.cache.turn(plan.shared_by, plan.inputs, self.stopped) as parts:
                known = [part.fingerprint for part in parts.values() if os.path.exists(part.path)]
                body = msgspec.json.encode(known)
                self._fetch("inputs", lambda: body, lambda reply: self._store(reply, parts))
            for source in plan.inputs:
                with trying_to("read the kept copy of", source.path):
                    file = open(parts[source].path, "rb")  # noqa: SIM115
                with file:
                    self._unpack_bundle(file)

    def _store(self, reply: Readable, parts: dict[Source, Part]) -> None:
        begun = 0

        def place(item: Item) -> int:
            nonlocal begun
            begun += item[0].kind in (Kind.PART, Kind.KNOWN)
            return begun - 1

        for index, items in itertools.groupby(unless(self.stopped, bundles.decode(reply)), place):
            source, (head, _) = self.plan.inputs[index], next(items)
            if head.kind is Kind.PART:
                parts[source] = self.cache.store(source, head.text, items)  # noqa: B031

    def _unpack_bundle(self, bundle: Readable) -> None:
        self._unpack(bundles.decode(bundle))

    def _unpack(self, items: Iterable[Item]) -> None:
        with self.account.acting():
            unpack(unless(self.stopped, items), self.scratch)

    def send_out(self, status: int) -> None:
        """`status` is the exit code, or the signal negated. Streams come back even if an output cannot."""
        troubles: list[FileTrouble] = []
        wanted = self.plan.only_with_exit_code in (None, status)
        if status < 0:
            self._add_core_file()

        def outputs() -> Iterable[Item]:
            return self._outputs(troubles) if wanted else ()

        try:
            self._send(outputs)
        except FileTrouble as trouble:
            kept = self._keep_undelivered(outputs, troubles)
            with contextlib.suppress(FileTrouble):
                self._send(tuple)
            self._note_left_behind(outputs_landed=wanted and kept)
            raise self._output_failure(trouble, status, kept) from trouble
        self._note_left_behind(outputs_landed=wanted)
        if troubles:
            raise self._output_failure(troubles[0], status)

    def _keep_undelivered(self, outputs: Items, troubles: list[FileTrouble]) -> bool:
        """Have the spool keep what the user's folder would not take. False unless it has the whole result."""

        def items() -> Iterator[Item]:
            yield from outputs()
            if troubles:
                raise troubles[0]
            for stream in self.plan.destination.streams:
                yield from self._stream(stream, {})

        if self.plan.route is Route.KEPT:
            return False
        with self.sending:
            self.sent = {}  # so that streamed ones are kept from their start
            try:
                self._deliver("undelivered", items)
            except FileTrouble:
                return False
        return True

    def _add_core_file(self) -> None:
        """As in HTCondor, it comes back whatever the job lists, under a name that is the job's own."""
        listed = self.plan.outputs
        untouched = {*self.before, *(source.path for source in listed or ())}
        with contextlib.suppress(OSError), self.account.acting():
            if name := name_core_file(self.scratch, self.job, untouched):
                self.plan.outputs = None if listed is None else [*listed, Source(name, name)]

    def _output_failure(self, trouble: FileTrouble, status: int, kept: bool = False) -> RunFailure:
        reason = f"Transfer output files failure at {self._side(trouble)}: {trouble}"
        if isinstance(trouble, _NotMade):
            ending = f"exited with code {status}" if status >= 0 else f"was killed by signal {-status}"
            reason = f"The job {ending} {'before it had made' if status else 'but did not make'} its output"
            reason += f" '{trouble}' on execution point {self.machine}."
            reason += " Its standard error may say why." if status else " Check transfer_output_files."
        if kept:
            error = RunFailure(f"{reason}. {OUTPUTS_KEPT}", HoldCode.TransferOutputError, trouble.errno)
            error.failure.outputs_kept = True
            return error
        if trouble.errno == errno.EFBIG and self.plan.most_output_bytes is not None:
            return RunFailure(reason, HoldCode.MaxTransferOutputSizeExceeded)
        return RunFailure(reason, HoldCode.TransferOutputError, trouble.errno)

    def _outputs(self, troubles: list[FileTrouble]) -> Iterator[Item]:
        """One that is missing does not keep the others from coming back."""
        troubles.clear()
        allowance = Allowance(self.plan.most_output_bytes, "max_transfer_output_mb")
        for source in self._output_sources():
            path = os.path.join(self.directory, source.path)
            if os.path.lexists(path):
                yield from reader.opened(allowance.spend(reader.walk(source, path)))
            else:
                troubles.append(_NotMade(source.path, errno.ENOENT))

    def _output_sources(self) -> list[Source]:
        if self.plan.outputs is not None:
            return self.plan.outputs
        with trying_to("read", self.scratch):
            names = new_files.to_send(self.before, self.scratch, self.plan.with_folders)
        return [Source(name, name) for name in names]

    def _note_left_behind(self, outputs_landed: bool) -> None:
        if self.directory != self.scratch:  # which then holds only temporary files
            return
        with contextlib.suppress(OSError, FileTrouble), self.account.acting():
            sent = [source.path for source in self._output_sources()] if outputs_landed else []
            self.left_behind = new_files.left_behind(self.before, self.scratch, sent)

    def send_streams(self) -> None:
        """For a run that was stopped: what it printed may show why it had to be."""
        with contextlib.suppress(FileTrouble):
            self._send(tuple)

    def send_growth(self) -> None:
        with contextlib.suppress(FileTrouble):  # the last transfer will tell
            self._send(tuple, only_streamed=True)

    def save_work(self) -> None:
        """Unlike outputs, it is put back where it was."""

        def items() -> Iterator[Item]:
            paths = [source.path for source in self._output_sources()] if self.plan.keeps_work else []
            paths += [os.path.basename(self.streams[stream]) for stream in self.plan.saved_streams]
            for name in map(os.path.normpath, paths):
                if not name.startswith(("/", "../")) and os.path.exists(path := f"{self.scratch}/{name}"):
                    yield from reader.opened(reader.walk(Source(name, "" if name == "." else name), path))

        with contextlib.suppress(FileTrouble):  # the next run starts from what was saved before
            self._deliver("work", items)

    def _send(self, outputs: Items, only_streamed: bool = False) -> None:
        plan, reached = self.plan, dict[str, int]()

        def items() -> Iterator[Item]:
            yield from outputs()
            for stream in plan.streamed if only_streamed else plan.destination.streams:
                yield from self._stream(stream, reached)

        with self.sending:
            if plan.route is Route.DIRECT:
                with self.account.acting():
                    land(self._leased(unless(self.stopped, items())), plan.destination, self.job)
            elif self._is_worth_a_call(items, only_streamed):
                self._deliver("outputs", items)
                self.sent = self.sent | {
                    stream: reached[stream] for stream in plan.streamed if stream in reached
                }

    def _leased(self, items: Iterable[Item]) -> Iterator[Item]:
        """No server stands between this run and the user's folder, where a later run's outputs may be."""
        for item in items:
            self.await_lease()
            yield item
        self.await_lease()

    def _is_worth_a_call(self, items: Items, only_streamed: bool) -> bool:
        """In the spool, a stream that is missing reads as an empty one."""
        plan = self.plan
        if plan.route is Route.KEPT:
            if plan.ran_before or plan.passes_streams_on:
                return True
        elif not only_streamed and plan.destination.streams:
            return True
        with self.account.acting():
            return any(entry.size or entry.kind is not Kind.STREAM for entry, _ in items())

    def _stream(self, stream: str, reached: dict[str, int]) -> Iterator[Item]:
        try:
            file = reader.open_regular(self.streams[stream])
        except OSError:  # the job deleted it, or it is a device
            yield Entry(Kind.STREAM, stream.encode(), offset=self.sent.get(stream, 0)), ()
            return
        with file:
            size = reached[stream] = os.fstat(file.fileno()).st_size
            offset = file.seek(self.sent.get(stream, 0) if size >= self.sent.get(stream, 0) else 0)
            entry = Entry(Kind.STREAM, stream.encode(), size - offset, offset=offset)
            yield entry, reader.pieces_of(file, entry.size, stream)

    def _encoded(self, items: Items) -> Generator[bytes, None, None]:
        with self.account.acting():
            yield from bundles.encode(unless(self.stopped, items()), telling=False)


class _NotMade(FileTrouble):
    """The message is just the output's name."""
