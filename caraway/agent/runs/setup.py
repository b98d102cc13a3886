"""What a run needs besides its own program: set-up programs, and software from the cache.

A set-up program is a fetch, a build or a transfer plugin. The supervisor runs it like a job, with the run's
lease and resources. All of this blocks, so it runs on the run's worker thread.
"""

import asyncio
import contextlib
import os
import random
import select
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from caraway.agent.accounts import Account
from caraway.agent.failures import failing_as
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.outbox import Outbox
from caraway.agent.runs.disk_watch import Build, DiskWatch
from caraway.agent.runs.live_run import Run
from caraway.agent.software.cache import Entry, Key, SoftwareCache
from caraway.agent.supervisor.client import Exit, Launch, SupervisorClient
from caraway.agent.supervisor.launch import explain_exec_error, open_launch
from caraway.clock import steady_time
from caraway.protocol import Blame, Usage
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.bundles import printable

LOG_BYTES = 16 << 10
OUTPUT_BYTES = 4 << 20
LOG_END_LENGTH = 1500  # characters, in a hold reason
POLL_SECONDS = 0.02
# At the supervisor, runs have positive ids and agent requests small negative ones
IDS = range(-3 << 30, -2 << 30)


@dataclass
class Result:
    """How a set-up program ended."""

    status: int | None  # its exit code, or its signal negated. None: it passed its time limit
    log: str  # the end of its standard error, and of its standard output unless that was captured
    output: bytes

    @property
    def log_end(self) -> str:
        """The last lines of the log, as one line that fits a hold reason."""
        lines = [" ".join(line.split()) for line in self.log.splitlines() if line.strip()]
        text = " | ".join(lines)
        return text if len(text) <= LOG_END_LENGTH else f"...{text[-LOG_END_LENGTH:]}"


class _Pipe:
    """A program's output stream, of which only the end is kept."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self.data = b""
        self.reader, self._writer = os.pipe()
        os.set_blocking(self.reader, False)

    def attach(self, launch: Launch, index: int) -> None:
        if credentials := launch.account.credentials:
            os.fchown(self._writer, *credentials[:2])  # or it could not open /dev/stdout
        os.dup2(self._writer, launch.descriptors[index], inheritable=False)

    def read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self.data = (self.data + os.read(self.reader, 1 << 20))[-self.most_bytes :]

    def close(self) -> None:
        os.close(self.reader)
        os.close(self._writer)


@dataclass
class Setup:
    """Runs set-up programs, and gets cached software, for one run that has its account and scratch folder."""

    run: Run
    supervisor: SupervisorClient
    cache: SoftwareCache
    outbox: Outbox
    disk_watch: DiskWatch
    closed_devices: tuple[int, ...] = ()

    @contextlib.contextmanager
    def showing(self, step: str) -> Iterator[None]:
        """Have the job's page say what it waits for, such as "Building its environment"."""
        self._show(step)
        try:
            yield
        finally:
            self._show("")

    def _show(self, step: str) -> None:
        self.outbox.loop.call_soon_threadsafe(self.outbox.setting_up, self.run.spec.id, printable(step))

    def private(self, name: str) -> Key:
        """The key of a cache entry that only the jobs of this run's owner may read."""
        return self.cache.private_part(self.run.spec.owner, self.run.spec.account), name

    def find(self, key: Key) -> str | None:
        """The folder of a cache entry, if there is one. It stays until the run ends."""
        entry = self.cache.find(key)
        return self._keep(entry) if entry else None

    def cached(self, key: Key, step: str, build: Build, builder: Account | None = None) -> str:
        """The folder of a cache entry, which stays until the run ends. `step` is shown while it is built.

        `build` is given the folder to fill, and the account to do it as: `builder`, or else the run's.
        """
        if folder := self.find(key):
            return folder
        assert self.run.account
        builder = builder or self.run.account
        what = "Cannot keep a job's software in this machine's cache"
        with (
            self.showing(step),
            failing_as(HoldCode.FailedToCreateProcess, what, Blame.UNSURE),
            self.disk_watch.guarding(self.run, build) as guarded,
        ):
            return self._keep(self.cache.get(key, builder, guarded, self.run.stopped))

    def _keep(self, entry: Entry) -> str:
        assert self.run.account
        self.run.software.append(entry)
        self.run.account = self.run.account.with_group(entry.group)
        return entry.path

    def execute(
        self,
        command: list[str],
        *,
        seconds: float,
        environment: Mapping[str, str] = {},
        directory: str | None = None,
        account: Account | None = None,
        stdin: bytes = b"",
        capture_output: bool = False,
    ) -> Result:
        """Run a program until all its processes are gone, by default as the job and in its scratch folder.

        Raises RunFailure if it cannot be started, and GivenUp if the run is stopped or its lease ends.
        """
        account = account or self.run.account
        directory = directory or self.run.folder
        assert account and directory
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(contextlib.closing(_Pipe(LOG_BYTES)))
            output = stack.enter_context(contextlib.closing(_Pipe(OUTPUT_BYTES)))
            launch = open_launch(account, command, dict(environment), directory, ("", "", ""))
            stack.callback(launch.close)
            launch.resources = self.run.spec.resources
            launch.closed_devices = self.closed_devices
            if stdin:
                _give_input(launch, stdin)
            (output if capture_output else log).attach(launch, 2)
            log.attach(launch, 3)
            status = self._supervise(launch, [log, output], steady_time() + seconds)
        return Result(status, log.data.decode(errors="replace"), output.data)

    def _supervise(self, launch: Launch, pipes: list[_Pipe], deadline: float) -> int | None:
        if self.run.stopped.is_set():
            raise GivenUp
        loop = self.supervisor.loop
        program = random.choice(IDS)
        exited = asyncio.run_coroutine_threadsafe(self._start_and_wait(program, launch), loop)
        is_cut_short = False
        while not exited.done():
            if self.run.stopped.is_set() or steady_time() >= deadline:
                is_cut_short = True
                loop.call_soon_threadsafe(self.supervisor.stop, program, signal.SIGKILL, 0)
            _read(pipes, POLL_SECONDS)
        _read(pipes, 0)
        try:
            outcome = exited.result()
        except OSError as error:
            raise explain_exec_error(launch, error) from error
        if outcome.out_of_memory:  # the job asks for more, and so its set-up gets more
            usage = Usage(peak_memory_kb=outcome.usage.peak_memory_kb)
            self.run.outcome = Exit(interrupted=True, usage=usage, out_of_memory=True)
            raise GivenUp
        if self.run.stopped.is_set() or (outcome.interrupted and not is_cut_short):
            raise GivenUp
        return None if outcome.interrupted else outcome.status

    async def _start_and_wait(self, program: int, launch: Launch) -> Exit:
        leases = self.supervisor.leases
        if self.run.spec.lease_seconds:
            leases.own[program] = self.run.spec.lease_seconds
        try:
            return await self.supervisor.start(program, launch)
        finally:
            leases.own.pop(program, None)


def _give_input(launch: Launch, data: bytes) -> None:
    with open(os.memfd_create("stdin"), "w+b") as file:
        file.write(data)
        file.seek(0)
        os.dup2(file.fileno(), launch.descriptors[1], inheritable=False)


def _read(pipes: list[_Pipe], patience_seconds: float) -> None:
    poller = select.poll()
    for pipe in pipes:
        poller.register(pipe.reader, select.POLLIN)
    poller.poll(patience_seconds * 1000)
    for pipe in pipes:
        pipe.read()
