"""The agent's one connection to the server: joining, handling messages, and shutting down."""

import asyncio
import contextlib
import logging
import math
import os
import random
import signal

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from caraway import __version__, protocol
from caraway.agent.accounts import AccountFinder
from caraway.agent.capabilities import Capabilities
from caraway.agent.files import credentials
from caraway.agent.files.transfer_client import TransferClient
from caraway.agent.hardware import gpu_access
from caraway.agent.hardware.cgroups import advertise_cgroups
from caraway.agent.hardware.detection import detect_hardware
from caraway.agent.hardware.gpus import detect_gpus
from caraway.agent.heartbeats import Heartbeats
from caraway.agent.home import Home
from caraway.agent.installed_apps import InstalledApps
from caraway.agent.journal import Journal
from caraway.agent.outbox import Outbox
from caraway.agent.requests.handlers import AgentRequests
from caraway.agent.runs import private_folders, takeover
from caraway.agent.runs.manager import Runs
from caraway.agent.scratch import ScratchSpace
from caraway.agent.signals import Signals
from caraway.agent.streams.handlers import Handlers
from caraway.agent.streams.link import StreamLink
from caraway.agent.supervisor.client import SupervisorClient
from caraway.agent.user_logs import log_tasks
from caraway.agent.user_logs.writer import UserLogs
from caraway.clock import steady_time
from caraway.errors import CarawayError, NotAllowed
from caraway.restarting import RESTART_SIGNAL, block_signals

logger = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 4.0
WELCOME_SECONDS = 60
REFUSED_GRACE_SECONDS = 3.0  # for jobs, once the token is revoked and nothing of theirs can be sent
QUICK_STOP_SECONDS = 0.5  # most jobs obey the soft signal at once, and a wait for those needs no explaining
MOST_NAMED = 10
GOODBYE_SECONDS = 5.0  # for the server, to take the last results
REQUESTS_SECONDS = 5.0  # before a restart, for agent requests such as a DAG's scripts, which would run again
LARGEST_MESSAGE = 256 << 20
_EXPECTED = (OSError, WebSocketException, CarawayError, msgspec.DecodeError, EOFError)


class _DirectConnect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Only the address that the admin gave may have the token, or give orders."""
        targets = exc.response.headers.get_all("Location") if isinstance(exc, InvalidStatus) else []
        if targets:
            return CarawayError(f"it redirects to {targets[0]!r}, and an agent follows no redirect")
        return exc


class Agent:
    """Owns the parts of the agent, which outlive any one connection, and runs their tasks on each."""

    def __init__(
        self, home: Home, accounts: AccountFinder, space: ScratchSpace, supervisor: SupervisorClient
    ) -> None:
        self.home = home
        self.accounts = accounts
        self.instance = home.instance()
        self.version = __version__
        self.supervisor = supervisor
        gpus = detect_gpus()
        self.hardware = detect_hardware(space.root, gpus)
        self.capabilities = Capabilities(self.hardware)
        supervisor.on_ready = self._advertise_supervisor
        self._advertise_supervisor()
        self.journal = Journal(home.path / "results")
        self.outbox = Outbox(self.journal)
        self.runs = Runs(self.supervisor, accounts, space, self.outbox, TransferClient(home))
        self.runs.preparer.gpu_access = gpu_access.GpuAccess(gpus.found)
        self.runs.on_configured.append(self._advertise_isolation)
        self._advertise_isolation()
        self.apps = InstalledApps(accounts.rules.allow_root)
        self.runs.on_configured.append(lambda: self.apps.configure(self.runs.settings.app_programs))
        self.runs.software.open()
        for name, capability in self.runs.preparer.environments.builders.find().items():
            self.capabilities.set(name, capability)
        self.hardware.disk_kb += takeover.disk_kb_used(supervisor)
        self.runs.take_over()
        self.agent_requests = AgentRequests(self.runs)
        self.stream_handlers = Handlers(self.runs)
        self.stream_link = StreamLink(self._dial, self.stream_handlers.serve)
        self.user_logs = UserLogs(home.path / "user-logs", accounts)
        self.heartbeats = Heartbeats(self.runs, self.user_logs, self.hardware)
        self.socket: ClientConnection | None = None  # once welcomed
        self.takes_agent_requests = True
        self.knows_all_starts = supervisor.knows_all_starts
        self.told_to_stop = asyncio.Event()
        self.restart_task: asyncio.Task[None] | None = None
        self.has_stopped = False

    def _advertise_supervisor(self) -> None:
        advertise_cgroups(self.capabilities, self.supervisor.cgroups)
        self.capabilities.set("Supervisor", takeover.OLD_SUPERVISOR if self.supervisor.is_outdated else None)

    def _advertise_isolation(self) -> None:
        settings = self.runs.settings
        self.capabilities.set(private_folders.CAPABILITY, private_folders.capability(settings))
        gpus = self.runs.preparer.gpu_access.capability(self.supervisor.devices_error)
        self.capabilities.set(gpu_access.CAPABILITY, gpus if settings.hides_gpus else None)

    async def serve(self, signals: Signals) -> None:
        """Run until a signal says to stop. Raises NotAllowed if the token is revoked, or was never good."""
        signals.pass_to(self._on_signal)
        self.home.pid_file.mark_ready()
        watchers = [
            asyncio.create_task(self.runs.preparer.containers.advertise(self.capabilities)),
            asyncio.create_task(self.runs.preparer.plugins.advertise(self.capabilities.set)),
            asyncio.create_task(self.apps.advertise(self.capabilities)),
            asyncio.create_task(credentials.keep_fresh(self.runs.live, self.runs.transfer_client)),
        ]
        connection_task = asyncio.create_task(self._stay_connected())
        connection_task.add_done_callback(lambda _: self.told_to_stop.set())
        try:
            await self.told_to_stop.wait()
            await self._shut_down(REFUSED_GRACE_SECONDS if connection_task.done() else math.inf)
        finally:
            for watcher in watchers:
                watcher.cancel()
            self.journal.close()
        self.supervisor.close()
        self.runs.space.close()
        self.has_stopped = True  # a TaskGroup drops a cancellation that comes together with an error
        connection_task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await connection_task

    def _on_signal(self, number: int) -> None:
        if number == RESTART_SIGNAL:
            self.restart_task = self.restart_task or asyncio.create_task(self._restart())
            return
        # A terminal that closes sends SIGHUP twice, so that never counts as a second signal
        if self.told_to_stop.is_set() and number != signal.SIGHUP:
            logger.warning("Told again to stop: killing the jobs that are left.")
            self.runs.leave(0)
        self.told_to_stop.set()

    async def _restart(self) -> None:
        """Become a new agent, which takes the runs over as it would after a crash."""
        self.takes_agent_requests = False
        deadline = steady_time() + REQUESTS_SECONDS
        while self.socket and self.agent_requests.tasks and steady_time() < deadline:
            await asyncio.sleep(0.02)
        if self.told_to_stop.is_set():
            logger.warning("Not restarting, since the agent is stopping.")
            return
        block_signals()
        logger.info("Restarting. Jobs go on.")
        self.runs.queues.recall(list(self.runs.queues.waiting))
        self.supervisor.hand_over()
        try:
            self.home.pid_file.restart_self(os.environ)
        except OSError as error:
            logger.error("Cannot restart: %s. Jobs go on, and wait for another agent.", error)
            os._exit(1)

    async def _shut_down(self, most_seconds: float) -> None:
        """Stop the runs, send their results and say Goodbye.

        Agent requests are served until the runs have ended, since their outputs may be written by this agent.
        """
        self.runs.leave(most_seconds)
        self.outbox.send_now()  # so that the server starts nothing more here
        log_timer = asyncio.get_running_loop().call_later(QUICK_STOP_SECONDS, self._log_awaited)
        while not all(run.stopped.is_set() for run in self.runs.live.values()):
            if not self.socket:
                self.runs.forgo_streams()
            await asyncio.sleep(0.02)
        log_timer.cancel()
        self.takes_agent_requests = False
        self.agent_requests.leave()
        with contextlib.suppress(TimeoutError, WebSocketException):
            async with asyncio.timeout(GOODBYE_SECONDS):
                while self.runs.live or (self.socket and self.journal.entries):
                    await asyncio.sleep(0.01)
                if self.socket:
                    await self.socket.send(protocol.encode(protocol.Goodbye()))

    def _log_awaited(self) -> None:
        awaited = self.runs.awaited()
        if len(awaited) > MOST_NAMED:
            awaited[MOST_NAMED:] = [f"{len(awaited) - MOST_NAMED} more"]
        logger.info(
            "Stopping. Waiting for %s. A second Ctrl-C or SIGTERM kills them at once.", ", ".join(awaited)
        )

    async def _stay_connected(self) -> None:
        """Connect again after any failure, with a growing pause. Each new error is logged once."""
        pause = FIRST_RETRY_SECONDS
        last_error = ""
        while not self.has_stopped:
            try:
                # In a task of its own: on Python 3.11.2, a failed TaskGroup makes later timeouts cancel it.
                await asyncio.create_task(self._run_connection())
            except NotAllowed:
                raise
            except Exception as failure:  # no bad answer may end the agent: its jobs have their lease
                if self.socket:
                    pause = FIRST_RETRY_SECONDS
                    last_error = ""
                error = str(failure).removesuffix(".") or type(failure).__name__
                if error != last_error and not self.runs.leaving:
                    logger.warning(
                        "No connection to the server: %s. Jobs go on while it is retried.",
                        error,
                        exc_info=not isinstance(failure, _EXPECTED),
                    )
                last_error = error
            finally:
                self.socket = self.agent_requests.socket = None
                self.outbox.connected = False
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 1.25, LONGEST_RETRY_SECONDS)

    def _dial(self, path: str) -> connect:
        connection = self.home.connection()
        websocket_url = "ws" + connection.url.rstrip("/")[len("http") :] + path
        return _DirectConnect(
            websocket_url,
            additional_headers={"Authorization": f"Bearer {connection.token}"},
            proxy=None if connection.is_loopback else True,
            compression=None,
            max_size=LARGEST_MESSAGE,
            ping_timeout=60,
            close_timeout=1,
        )

    async def _run_connection(self) -> None:
        token = self.home.connection().token
        async with self._dial(protocol.PATH) as socket:
            await self._join(socket, token)
            recorded = asyncio.Event()
            entries: asyncio.Queue[list[protocol.LogEntry]] = asyncio.Queue()
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._receive(socket, recorded, entries))
                    tasks.create_task(self._send_reports(socket, recorded))
                    tasks.create_task(self.stream_link.run())
                    tasks.create_task(self.heartbeats.beat(socket))
                    tasks.create_task(self.heartbeats.check_scratch())
                    tasks.create_task(self.heartbeats.report_errors(socket))
                    tasks.create_task(self.capabilities.report_changes(socket))
                    tasks.create_task(self.runs.programs.inputs.ask_for_streams(socket))
                    tasks.create_task(log_tasks.write_batches(self.user_logs, socket, entries))
                    tasks.create_task(log_tasks.retry_unwritten(self.user_logs))
            except ExceptionGroup as group:
                raise group.exceptions[0] from None

    async def _join(self, socket: ClientConnection, token: str) -> None:
        """Send Hello, and act on the Welcome. Raises if the server refuses."""
        hello = protocol.Hello(
            protocol=protocol.VERSION,
            version=self.version,
            instance=self.instance,
            hardware=self.hardware,
            accounts=self.accounts.rules,
            runs=[*self.runs.live, *self.runs.queues.waiting, *self.journal.entries],
            log_cursor=self.user_logs.state.cursor,
            just_started=not (self.runs.machine or self.knows_all_starts),
            results=[it for it in self.journal.unacknowledged() if it.ending is protocol.Ending.EXITED],
            sending=self.runs.still_sending(),
            pool=self.home.membership.pool,
            newest_run=max(self.runs.seen, default=0),
        )
        self.capabilities.note_hello()
        sent = steady_time()
        with contextlib.suppress(WebSocketException):  # a refusal may be waiting to be read
            await socket.send(protocol.encode(hello))
        async with asyncio.timeout(WELCOME_SECONDS):
            answer = protocol.decode_from_server(await socket.recv())
        if isinstance(answer, protocol.Refused):
            raise self._refusal(answer)
        if not isinstance(answer, protocol.Welcome):
            raise CarawayError(f"it answered Hello with {type(answer).__name__}")
        if hello.pool and answer.pool != hello.pool:  # another pool numbers its events and runs afresh
            self.user_logs.rewind()
            self.runs.seen.clear()
        self.home.membership.join(answer.pool, token)
        logger.info("Joined the pool as %s.", answer.name)
        self.socket = socket
        self.runs.machine = answer.name
        self.runs.software.pool = answer.pool
        self.runs.configure(answer.settings)
        self.agent_requests.socket = socket
        self.runs.give_up(answer.given_up)
        self._renew(sent, answer)
        self.outbox.connected = True
        self.runs.repeat_starts()
        if self.runs.leaving:
            self.outbox.send_now()

    def _refusal(self, message: protocol.Refused) -> CarawayError:
        """The error to raise: NotAllowed ends the agent, and any other has it try again.

        An agent that has never joined ends at once, so that whoever mistyped its token hears of it.
        """
        has_joined = self.runs.machine or self.home.membership.has_joined_with(self.home.connection().token)
        is_first_try = not (has_joined or self.journal.entries or self.runs.live)
        is_final = message.revoked or (is_first_try and not message.retry)
        reason = f"The server refused this machine: {message.reason}"
        return NotAllowed(reason) if is_final else CarawayError(reason)

    def _renew(self, sent: float, terms: protocol.Welcome | protocol.Renewed) -> None:
        self.heartbeats.seconds = terms.heartbeat_seconds
        self.supervisor.renew(sent, terms.lease_seconds)

    async def _receive(
        self,
        socket: ClientConnection,
        recorded: asyncio.Event,
        entries: asyncio.Queue[list[protocol.LogEntry]],
    ) -> None:
        """Handle each message from the server. Nothing here may wait, so slow work goes to other tasks."""
        while True:
            message = protocol.decode_from_server(await socket.recv(decode=False))
            match message:
                case protocol.Orders():
                    self.runs.obey(message)
                case protocol.Recorded():
                    recorded.set()
                case protocol.Renewed():
                    self._renew(message.sent, message)
                case protocol.LogEntries():
                    entries.put_nowait(message.entries)
                case protocol.AgentRequests() if self.takes_agent_requests:
                    self.agent_requests.obey(message)
                case protocol.OpenStreamLink():
                    self.stream_link.want()
                case protocol.Refused():
                    raise self._refusal(message)

    async def _send_reports(self, socket: ClientConnection, recorded: asyncio.Event) -> None:
        while True:
            batch = await self.outbox.next_batch()
            recorded.clear()
            await socket.send(protocol.encode(protocol.Reports(items=batch, leaving=self.runs.leaving)))
            await recorded.wait()
            self.outbox.acknowledge(batch)
