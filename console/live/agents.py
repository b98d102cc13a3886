"""An agent's WebSocket: it passes each message of caraway/protocol to or from scheduler/execution.

A message from the agent is a case of `_Connection._receive_messages`. A message to the agent is sent by a
`_send_...` task, which derives it from the database whenever its topic is announced.

This is plain ASGI, because a Channels consumer would send each message through one shared thread.
"""

from __future__ import annotations

import asyncio
import logging
import random
import time
from contextlib import suppress

import msgspec
from django import db

from caraway import protocol
from caraway.errors import CarawayError, NotAllowed
from caraway.protocol.reads import InputWanted
from console.live.asgi_types import Receive, Scope, Send
from console.live.standard_input import InputFeeds
from console.live.threads import Batcher, in_writer_thread
from scheduler import signals, waits
from scheduler.execution import registration, user_logs
from scheduler.execution.session import Session, open_all, renew_all
from scheduler.files import agent_requests

log = logging.getLogger(__name__)

MOST_POLLS_A_SECOND = 20  # by all connections together, so in a large pool each polls less often
LOG_BATCHING_SECONDS = 0.05
RARE_POLL_SECONDS = 60  # for what seldom changes
MOST_RESOLVED = 1000  # messages that wait for one commit

_connections: set[_Connection] = set()
check_token = Batcher(registration.machines_of)
_open_session = Batcher(open_all)
_renew_lease = Batcher(renew_all, pause=lambda: min(len(_connections) / 2000, 0.5))


def _poll_seconds() -> float:
    """The time between two polls, with jitter so that agents that connected together drift apart."""
    spread = len(_connections) / MOST_POLLS_A_SECOND * random.uniform(0.5, 1.5)
    return max(waits.POLL_SECONDS, spread)


def secret_of(scope: Scope) -> str:
    authorization: bytes = dict(scope["headers"]).get(b"authorization", b"")
    return authorization.decode("latin-1").removeprefix("Bearer ")


async def watch_token(secret: str) -> None:
    """Raise once the token is revoked. Heartbeats check it too, but a thief need not send any."""
    with waits.Waiter(signals.TOKENS) as waiter:
        while True:
            await waiter.pause(RARE_POLL_SECONDS + _poll_seconds())
            await check_token(secret)


class _Closed(Exception):
    """The agent has disconnected."""


class _Socket:
    """An ASGI WebSocket that carries the protocol's messages."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send

    async def receive_frame(self) -> str | bytes:
        event = await self._receive()
        if event["type"] != "websocket.receive":
            raise _Closed
        frame: str | bytes = event.get("text") or event.get("bytes") or ""
        return frame

    async def receive(self) -> protocol.FromAgent:
        message: protocol.FromAgent = protocol.decode_from_agent(await self.receive_frame())
        return message

    async def send(self, message: protocol.Message | None) -> None:
        """Send the message, if there is one."""
        if message is None:
            return
        try:
            await self._send({"type": "websocket.send", "text": protocol.encode(message)})
        except (OSError, RuntimeError):
            raise _Closed from None


class _Connection:
    """The tasks that serve an agent once it has joined. The first of them to raise ends them all."""

    def __init__(self, socket: _Socket, session: Session, secret: str) -> None:
        self.socket = socket
        self.session = session
        self.secret = secret
        self.machine_id = session.machine.id
        self.log_feed = user_logs.LogFeed(session.machine, session.log_cursor)
        self.orders_lock = asyncio.Lock()  # orders are sent in the order in which they were derived
        self.reports = asyncio.Queue[protocol.Reports](1)  # queued, so that no heartbeat waits behind them
        self.resolved = asyncio.Queue[protocol.Resolved](MOST_RESOLVED)
        self.log_written = asyncio.Event()
        self.input_feeds = InputFeeds(session.machine)
        self.said_goodbye = False

    async def run(self) -> None:
        await self.socket.send(self.session.welcome)
        _connections.add(self)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._receive_messages())
                tasks.create_task(self._record_reports())
                tasks.create_task(self._record_resolved())
                tasks.create_task(watch_token(self.secret))
                tasks.create_task(self._ask_for_stream_link())
                tasks.create_task(self._send_orders())
                tasks.create_task(self._send_settings())
                tasks.create_task(self._send_log_entries())
                tasks.create_task(self._send_agent_requests())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            _connections.discard(self)
            self.input_feeds.close()

    async def _receive_messages(self) -> None:
        with suppress(_Closed):
            while not self.said_goodbye:
                message = await self.socket.receive()
                match message:
                    case protocol.Reports():
                        await self.reports.put(message)
                    case protocol.Heartbeat():
                        renewed = await _renew_lease((self.session, message))
                        await self.socket.send(renewed)
                    case protocol.CapabilitiesChanged():
                        await in_writer_thread(self.session.set_capabilities, message.capabilities)
                    case protocol.LogWritten():
                        self.log_written.set()
                    case protocol.Resolved():
                        await self.resolved.put(message)
                    case InputWanted():
                        self.input_feeds.begin(message.run)
                    case protocol.Goodbye():
                        await self.reports.join()  # or a job that has ended would be requeued
                        self.said_goodbye = True
        await self.reports.join()
        raise _Closed

    async def _record_reports(self) -> None:
        while True:
            reports = await self.reports.get()
            async with self.orders_lock:
                orders = await in_writer_thread(self.session.record, reports)
                await self.socket.send(orders)
            await self.socket.send(protocol.Recorded())
            self.reports.task_done()

    async def _record_resolved(self) -> None:
        while True:
            batch = [await self.resolved.get()]
            batch += [self.resolved.get_nowait() for _ in range(self.resolved.qsize())]
            answers = {each.agent_request: protocol.Answer(text=each.text) for each in batch}
            await in_writer_thread(agent_requests.record_answers, self.machine_id, answers)

    async def _ask_for_stream_link(self) -> None:
        """Whoever wants a stream announces it until the agent answers, so nothing here needs to poll."""
        with waits.Waiter(signals.streams_for(self.machine_id), only_announcements=True) as waiter:
            while True:
                await waiter.pause(None)
                await self.socket.send(protocol.OpenStreamLink())

    async def _send_orders(self) -> None:
        with waits.Waiter(signals.orders_for(self.machine_id)) as waiter:
            while True:
                async with self.orders_lock:
                    orders = await in_writer_thread(self.session.orders)
                    await self.socket.send(orders)
                seconds_to_deferred_run = self.session.next_due - time.time()
                await waiter.pause(min(seconds_to_deferred_run, _poll_seconds()))

    async def _send_settings(self) -> None:
        with waits.Waiter(signals.settings_for(self.machine_id)) as waiter:
            while True:
                await waiter.pause(RARE_POLL_SECONDS + _poll_seconds())
                async with self.orders_lock:
                    await self.socket.send(await in_writer_thread(self.session.new_settings))

    async def _send_log_entries(self) -> None:
        if not self.session.machine.is_access_point:
            return
        with waits.Waiter(signals.logs_for(self.machine_id)) as waiter:
            while True:
                await self._send_log_backlog()
                await waiter.pause(_poll_seconds())

    async def _send_log_backlog(self) -> None:
        """Send batches of user log entries, each once the agent has written the one before."""
        while (entries := await in_writer_thread(self.log_feed.next_batch)) is not None:
            if entries:
                self.log_written.clear()
                await self.socket.send(protocol.LogEntries(entries=entries))
                await self.log_written.wait()
            await in_writer_thread(self.log_feed.confirm)
            if 2 < len(entries) < user_logs.BATCH:  # the pool is busy: let more share the next sync to disk
                await asyncio.sleep(LOG_BATCHING_SECONDS)
            if not self.log_feed.has_more:
                return

    async def _send_agent_requests(self) -> None:
        feed = agent_requests.Feed(self.machine_id)
        with waits.Waiter(signals.requests_for(self.machine_id)) as waiter:
            while True:
                await self.socket.send(await in_writer_thread(feed.next_message))
                await waiter.pause(_poll_seconds())


async def agent_socket(scope: Scope, receive: Receive, send: Send) -> None:
    """The ASGI application. An agent that is refused is told why, and whether to try again."""
    secret = secret_of(scope)
    await receive()
    await send({"type": "websocket.accept"})
    socket = _Socket(receive, send)
    with suppress(_Closed):
        try:
            await _serve(socket, secret)
        except CarawayError as error:
            retry = not isinstance(error, NotAllowed)
            revoked = isinstance(error, registration.Revoked)
            await socket.send(protocol.Refused(reason=str(error), retry=retry, revoked=revoked))
        except msgspec.DecodeError as error:
            reason = f"it sent what protocol {protocol.VERSION} does not allow ({error}). Check its version."
            await socket.send(protocol.Refused(reason=reason, retry=True))
        except db.Error as error:
            log.warning("Hung up on an agent, since the database failed: %s", error)
        with suppress(OSError, RuntimeError):
            await send({"type": "websocket.close"})


async def _serve(socket: _Socket, secret: str) -> None:
    machine_id = await check_token(secret)  # before any message from a stranger is decoded
    try:
        hello = protocol.decode_hello(await socket.receive_frame())
        session = await _open_session((secret, hello))
    except NotAllowed as error:
        await in_writer_thread(registration.record_join_error, machine_id, str(error))
        raise
    connection = _Connection(socket, session, secret)
    try:
        await connection.run()
    finally:
        await in_writer_thread(session.close, connection.said_goodbye)
