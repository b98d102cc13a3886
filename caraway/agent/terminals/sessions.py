"""The sessions in this machine's runs: starting them, finding them again, and taking them over."""

import asyncio
import random
import resource
import signal
from collections.abc import Callable, Container
from functools import partial

from caraway.agent.runs.live_run import Run
from caraway.agent.supervisor.client import VISIT_IDS, Exit, SupervisorClient
from caraway.agent.supervisor.processes import roots_of_run, with_descendants
from caraway.agent.terminals import commands
from caraway.agent.terminals.ends import Ends
from caraway.agent.terminals.scrollback import Scrollback
from caraway.agent.terminals.session import JOB_ENDED, Session, exit_message
from caraway.agent.terminals.visit import Visit
from caraway.clock import steady_time
from caraway.errors import Conflict
from caraway.protocol.multiplexing import Stream
from caraway.protocol.streams import TerminalRequest
from caraway.protocol.terminals import TerminalExit

MOST_SESSIONS = 256  # of one owner's, since their scrollback is not charged to a job
OPEN_FILES = 16384  # a session takes up to four
POLL_SECONDS = 0.02
ORDER_SECONDS = 10.0
PROGRAM_SECONDS = 60.0  # for a container to start, or a checkpoint to be saved
GONE = TerminalExit(code=None, reason="This session has ended.")

Key = tuple[int, str]  # the run, and the client's name for the session


class Terminals:
    """Call its methods on the event loop. `live` has the machine's runs, and `seen` past ones too."""

    def __init__(self, supervisor: SupervisorClient, live: dict[int, Run], seen: Container[int]) -> None:
        self._supervisor = supervisor
        self._live = live
        self._seen = seen
        self._sessions: dict[Key, Session] = {}
        self._owners: dict[Key, str] = {}
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))

    def _of(self, run_id: int) -> list[Session]:
        return [session for (run, _), session in self._sessions.items() if run == run_id]

    def attached(self, run_id: int) -> int:
        """How many clients are connected to the run's sessions."""
        return sum(session.is_attached for session in self._of(run_id))

    def notify(self, run_id: int, text: str) -> None:
        for session in self._of(run_id):
            session.notify(text)

    async def serve(self, request: TerminalRequest, stream: Stream) -> None:
        key = request.run, request.session
        await self._await_order(request.run)
        deadline = steady_time() + PROGRAM_SECONDS
        while key not in self._sessions:
            run = self._live.get(request.run)
            if run is None or run.finished or request.must_exist:
                await stream.write(exit_message(GONE if run and not run.finished else JOB_ENDED))
                return
            if not await self._start(run, request):
                if steady_time() > deadline:
                    raise Conflict("The job has no process to join at the moment. Try again later.")
                await asyncio.sleep(POLL_SECONDS)
        await self._sessions[key].serve(request, stream, partial(self._note_use, request.run))

    async def _await_order(self, run_id: int) -> None:
        """The order to start a run comes by the agent's other socket, so a client can be ahead of it."""
        deadline = steady_time() + ORDER_SECONDS
        while run_id not in self._seen and run_id not in self._live and steady_time() < deadline:
            await asyncio.sleep(POLL_SECONDS)

    def _note_use(self, run_id: int) -> None:
        if run := self._live.get(run_id):
            run.note_use()

    async def _start(self, run: Run, request: TerminalRequest) -> bool:
        """False if the job's program has yet to start, or to start again after a checkpoint."""
        if not self._supervisor.can_enter:
            raise Conflict("The job began before its machine was upgraded, and so cannot be entered.")
        if run.suspended:
            raise Conflict("The job is suspended.")
        if run.spec.id not in self._supervisor.watches or run.started_at is None:
            return False
        preparing = asyncio.ensure_future(asyncio.to_thread(self._prepare, run, request))
        try:
            prepared = await asyncio.shield(preparing)
        except asyncio.CancelledError:
            preparing.add_done_callback(_discard)
            raise
        except OSError as error:
            raise Conflict(f"Cannot enter the job: {error.strerror or error}.") from None
        if prepared is None:
            return False
        key = request.run, request.session
        try:
            if key in self._sessions:  # its client called twice
                _discard(preparing)
                return True
            self._make_room(run.spec.owner)
            scrollback = Scrollback.make(request.window)
        except (Conflict, OSError):
            _discard(preparing)
            raise
        ends, visit = prepared
        if request.greets:
            scrollback.append(_greeting(run, visit.variables[commands.JOB_PIDS]))
        visit_id = random.choice(VISIT_IDS)
        # The supervisor's copy of a pipe keeps a part of the input from passing for the whole
        kept = [ends.output, scrollback.descriptor] if ends.is_pty else [ends.input]
        exited = visit.start(self._supervisor, visit_id, *key, kept)
        visit.close()
        self._add(key, visit_id, ends, scrollback, exited)
        return True

    def _prepare(self, run: Run, request: TerminalRequest) -> tuple[Ends, Visit] | None:
        roots = roots_of_run(self._supervisor.connection.pid, run.spec.id)
        # The oldest first, so that the job's own program comes before any earlier session's
        return commands.prepare(run, request, [pid for root in roots for pid in with_descendants([root])])

    def _make_room(self, owner: str) -> None:
        sessions = [self._sessions[key] for key, each in self._owners.items() if each == owner]
        if len(sessions) >= MOST_SESSIONS:
            stalest = min(sessions, key=lambda session: session.expires_at)
            if stalest.is_attached or not stalest.can_expire:
                raise Conflict(f"You have {MOST_SESSIONS} terminals open on its machine, which is the most.")
            stalest.close()

    def _add(
        self, key: Key, visit_id: int, ends: Ends, scrollback: Scrollback, exited: asyncio.Future[Exit]
    ) -> None:
        send_signal = partial(self._supervisor.signal_visit, visit_id)
        forget = partial(self._supervisor.forget, visit_id)
        end_input = partial(self._supervisor.close_descriptors, visit_id)
        self.offer(*key, ends, scrollback, exited, send_signal, forget, end_input)

    def offer(
        self,
        run_id: int,
        name: str,
        ends: Ends,
        scrollback: Scrollback,
        exited: asyncio.Future[Exit],
        send_signal: Callable[[int], None] = lambda number: None,
        on_close: Callable[[], None] = lambda: None,
        on_end_of_input: Callable[[], None] = lambda: None,
    ) -> Session:
        """Let clients connect to a command that is running. The session takes the descriptors."""

        def remove() -> None:
            del self._sessions[run_id, name]
            self._owners.pop((run_id, name), None)
            on_close()

        if earlier := self._sessions.get((run_id, name)):
            earlier.close()
        self._sessions[run_id, name] = Session(ends, scrollback, exited, send_signal, remove, on_end_of_input)
        if run := self._live.get(run_id):
            self._owners[run_id, name] = run.spec.owner
        return self._sessions[run_id, name]

    def take_over(self, visit_id: int) -> None:
        """Carry on with an earlier agent's session if it has a pty, and otherwise hang up on it."""
        inherited = self._supervisor.inherited.pop(visit_id)
        if len(inherited.descriptors) < 2:
            self._supervisor.signal_visit(visit_id, signal.SIGHUP)
            self._supervisor.discard(visit_id, inherited)
            return
        master, ring = inherited.descriptors
        key = inherited.record["run"], inherited.record["session"]
        self._add(key, visit_id, Ends(master, master), Scrollback(ring), inherited.exit)


def _discard(preparing: "asyncio.Future[tuple[Ends, Visit] | None]") -> None:
    if not preparing.cancelled() and not preparing.exception():
        for each in preparing.result() or ():
            each.close()


def _greeting(run: Run, pid: str) -> bytes:
    return f"Welcome to job {run.spec.job}! It is running with pid {pid}.\r\n".encode()
