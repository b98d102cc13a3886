"""Doing agent requests, each as the account that it names. A new kind is a case of `_work`."""

import asyncio
import contextlib
import errno
import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable
from http.client import HTTPException

import msgspec
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import WebSocketException

from caraway import protocol
from caraway.agent.accounts import Account
from caraway.agent.files.transfer_client import GivenUp, success, until_stopped
from caraway.agent.requests import scripts
from caraway.agent.runs.manager import Runs
from caraway.errors import CarawayError
from caraway.protocol import AgentRequest, Answer
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import Entry, FileError, Kind, printable
from caraway.transfer.writer import land, write_file

logger = logging.getLogger(__name__)

LONGEST_RESOLVED = 1 << 16  # a longer answer would hold up the socket's heartbeats

Result = tuple[Answer, Callable[[], Iterable[bytes]]]
"""The answer, and what gives the bytes that go with it."""


def _no_bytes() -> Iterable[bytes]:
    return ()


class AgentRequests:
    """The open agent requests. Each is done in a task of its own."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self.open: dict[int, threading.Event] = {}  # by id, the event that stops it
        self.tasks: set[asyncio.Task[None]] = set()
        self.loop = asyncio.get_running_loop()
        self.socket: ClientConnection | None = None  # while the agent is connected

    def obey(self, message: protocol.AgentRequests) -> None:
        for agent_request_id in self.open.keys() - set(message.open):
            self.open.pop(agent_request_id).set()
            scripts.stop(self.runs.supervisor, agent_request_id)
        for agent_request in message.new:
            if agent_request.id not in self.open:
                stopped = self.open[agent_request.id] = threading.Event()
                task = asyncio.create_task(self._handle(agent_request, stopped))
                self.tasks.add(task)
                task.add_done_callback(self.tasks.discard)

    def leave(self) -> None:
        """Stop them all. The server sends those that have no answer yet to the next agent."""
        self.obey(protocol.AgentRequests(new=[], open=[]))

    async def _handle(self, agent_request: AgentRequest, stopped: threading.Event) -> None:
        with contextlib.suppress(GivenUp):
            try:
                account = await asyncio.to_thread(self.runs.accounts.find, agent_request.account)
                script = scripts.Script(
                    agent_request.id, account, stopped, self.runs.supervisor, self.runs.space
                )
                if isinstance(agent_request.request, protocol.RunScript):
                    result: Result = await _run(script, agent_request.request), _no_bytes
                else:
                    result = await asyncio.to_thread(self._work, agent_request, script)
                if not await self._answer_on_socket(agent_request, result[0].text):
                    await asyncio.to_thread(self._answer, agent_request, result, stopped)
            except GivenUp:
                raise
            except Exception as error:
                if not isinstance(error, CarawayError):
                    logger.exception("Request %d failed", agent_request.id)
                cause = str(error) if isinstance(error, CarawayError) else f"The agent failed: {error!r}"
                answer = Answer(error=printable(cause), errno=getattr(error, "errno", None) or 0)
                await asyncio.to_thread(self._answer, agent_request, (answer, _no_bytes), stopped)

    async def _answer_on_socket(self, agent_request: AgentRequest, text: str) -> bool:
        """Send a short answer to ResolveSubmit as a message. False if the answer must go over HTTP."""
        is_short = isinstance(agent_request.request, protocol.ResolveSubmit) and len(text) <= LONGEST_RESOLVED
        if not (is_short and self.socket):
            return False
        # Forgotten first, so that it is done afresh if the next connection brings it again
        if self.open.pop(agent_request.id, None):
            with contextlib.suppress(WebSocketException):
                await self.socket.send(
                    protocol.encode(protocol.Resolved(agent_request=agent_request.id, text=text))
                )
        return True

    def _answer(self, agent_request: AgentRequest, result: Result, stopped: threading.Event) -> None:
        answer, pieces = result

        def body() -> Generator[bytes, None, None]:
            yield msgspec.json.encode(answer) + b"\n"
            yield from pieces()

        self.runs.transfer_client.call(f"requests/{agent_request.id}/answer", body, success, stopped)

    def _work(self, agent_request: AgentRequest, script: scripts.Script) -> Result:
        """Do a request. It blocks. node_files is imported only when needed, since its parsers are large."""
        account = script.account
        stopped = script.stopped
        request = agent_request.request
        match request:
            case protocol.WriteFile():
                _write(account, request, f"request{agent_request.id}")
            case protocol.ResolveSubmit():
                from caraway.agent.requests.node_files import resolve

                return Answer(text=resolve(request, script, self.loop)), _no_bytes
            case protocol.ReadDag():
                from caraway.agent.requests.node_files import read_dag

                return Answer(text=read_dag(request, account)), _no_bytes
            case protocol.SupplyInputs():
                return Answer(), lambda: _supply(account, request, stopped)
            case protocol.LandOutputs():
                self._land(agent_request.id, account, request, stopped)
        return Answer(), _no_bytes

    def _land(
        self, agent_request_id: int, account: Account, request: protocol.LandOutputs, stopped: threading.Event
    ) -> None:
        try:
            with (
                self.runs.transfer_client.open_once(f"requests/{agent_request_id}/bundle") as bundle,
                account.acting(),
            ):
                land(
                    until_stopped(stopped, bundles.decode(bundle)),
                    request.destination,
                    f"request{agent_request_id}",
                )
        except (OSError, HTTPException) as error:  # the run's machine sends them again
            raise FileError(f"the outputs did not arrive: {error}", errno.EAGAIN) from error


async def _run(script: scripts.Script, request: protocol.RunScript) -> Answer:
    status, tail = await script.run(request, scripts.tail, errors=True)
    text = tail.decode(errors="replace").replace("\0", "")
    return Answer(exit_code=status, text=text) if status >= 0 else Answer(signal=-status, text=text)


def _write(account: Account, request: protocol.WriteFile, tag: str) -> None:
    folder, name = os.path.split(request.path)
    data = request.text.encode()
    with account.acting():
        if request.append:
            write_file(os.path.realpath(request.path), request.path, [data], os.O_APPEND, 0o666)
        else:
            items = [(Entry(Kind.FILE, os.fsencode(name), len(data)), [data])]
            land(items, protocol.Destination(folder=folder), tag)


def _supply(account: Account, request: protocol.SupplyInputs, stopped: threading.Event) -> Iterable[bytes]:
    with account.acting():
        items = reader.supply(request.sources, request.known, request.most_bytes)
        yield from bundles.encode(until_stopped(stopped, items))
