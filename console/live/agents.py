"""An agent's WebSocket. Plain ASGI: a Channels consumer would send each message through a shared thread."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from django import db

from caraway import protocol
from caraway.errors import CarawayError, NotAllowed
from console.live.threads import Gatherer, changing
from scheduler import signals
from scheduler.execution import registration, user_logs
from scheduler.execution.session import Session, open_all, renew_all
from scheduler.files import agent_requests

log = logging.getLogger(__name__)

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]

LOOK_ANYWAY_SECONDS = 5
AGENTS_A_SECOND = 20  # that look for a lost message, at most: in a large pool each looks less often
LOG_GATHERING_SECONDS = 0.05
TOKEN_LOOK_SECONDS = 60
MOST_RESOLVED = 1000  # that wait for one commit

_conversations: set[_Conversation] = set()
_token_checks = Gatherer(registration.machines_of)
_arrivals = Gatherer(open_all)
_heartbeats = Gatherer(renew_all, pause=lambda: min(len(_conversations) / 2000, 0.5))


def _look_anyway_seconds() -> float:
    """Spread out, so that agents that came back together do not keep looking together."""
    return max(LOOK_ANYWAY_SECONDS, len(_conversations) / AGENTS_A_SECOND * random.uniform(0.5, 1.5))


class _Closed(Exception):
    """The agent hung up."""


class _Socket:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send

    async def hear(self) -> protocol.FromAgent:
        event = await self._receive()
        if event["type"] != "websocket.receive":
            raise _Closed
        message: protocol.FromAgent = protocol.decode_from_agent(
            event.get("text") or event.get("bytes") or ""
        )
        return message

    async def say(self, message: protocol.Message | None) -> None:
        if message is not None:
            try:
                await self._send({"type": "websocket.send", "text": protocol.encode(message)})
            except (OSError, RuntimeError):
                raise _Closed from None


class _Conversation:
    def __init__(self, socket: _Socket, session: Session, secret: str) -> None:
        self.socket, self.session, self.secret = socket, session, secret
        self.machine_id = session.machine.id
        self.feed = user_logs.LogFeed(session.machine, session.log_cursor)
        self.turn = asyncio.Lock()  # orders are worked out, and sent, one lot at a time
        self.reports = asyncio.Queue[protocol.Reports](1)  # so that no heartbeat waits behind them
        self.resolved = asyncio.Queue[protocol.Resolved](MOST_RESOLVED)
        self.log_written = asyncio.Event()
        self.said_goodbye = False

    async def run(self) -> None:
        await self.socket.say(self.session.welcome)
        _conversations.add(self)
        try:
            async with asyncio.TaskGroup() as tasks:
                for part in (self._listen, self._record, self._record_resolved, self._watch_token):
                    tasks.create_task(part())
                for part in (self._give_orders, self._feed_logs, self._send_agent_requests):
                    tasks.create_task(part())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            _conversations.discard(self)

    async def _listen(self) -> None:
        with suppress(_Closed):
            while not self.said_goodbye:
                match message := await self.socket.hear():
                    case protocol.Reports():
                        await self.reports.put(message)
                    case protocol.Heartbeat():
                        await self.socket.say(await _heartbeats((self.session, message)))
                    case protocol.LogWritten():
                        self.log_written.set()
                    case protocol.Resolved():
                        await self.resolved.put(message)
                    case protocol.Goodbye():
                        await self.reports.join()  # or a job that has ended would be requeued
                        self.said_goodbye = True
        await self.reports.join()
        raise _Closed

    async def _record(self) -> None:
        while True:
            reports = await self.reports.get()
            async with self.turn:
                await self.socket.say(await changing(self.session.record, reports))
            await self.socket.say(protocol.Recorded())
            self.reports.task_done()

    async def _record_resolved(self) -> None:
        while True:
            batch = [await self.resolved.get()]
            batch += [self.resolved.get_nowait() for _ in range(self.resolved.qsize())]
            answers = {each.agent_request: protocol.Answer(text=each.text) for each in batch}
            await changing(agent_requests.record_answers, self.machine_id, answers)

    async def _watch_token(self) -> None:
        """Heartbeats check it too, but whoever holds a stolen token need not send any."""
        async with signals.listening(signals.TOKENS) as revoked:
            while True:
                await signals.next_look(revoked, TOKEN_LOOK_SECONDS + _look_anyway_seconds())
                await _token_checks(self.secret)

    async def _give_orders(self) -> None:
        async with signals.listening(signals.orders_for(self.machine_id)) as changed:
            while True:
                async with self.turn:
                    await self.socket.say(await changing(self.session.orders))
                await signals.next_look(
                    changed, min(self.session.next_due - time.time(), _look_anyway_seconds())
                )

    async def _feed_logs(self) -> None:
        if not self.session.machine.is_access_point:
            return
        async with signals.listening(signals.logs_for(self.machine_id)) as changed:
            while True:
                while (entries := await changing(self.feed.next_batch)) is not None:
                    if entries:
                        self.log_written.clear()
                        await self.socket.say(protocol.LogEntries(entries=entries))
                        await self.log_written.wait()
                    await changing(self.feed.confirm)
                    if 2 < len(entries) < user_logs.BATCH:  # a busy pool: gather more for each sync to disk
                        await asyncio.sleep(LOG_GATHERING_SECONDS)
                    if not self.feed.has_more:
                        break
                await signals.next_look(changed, _look_anyway_seconds())

    async def _send_agent_requests(self) -> None:
        feed = agent_requests.Feed(self.machine_id)
        async with signals.listening(agent_requests.topic(self.machine_id)) as changed:
            while True:
                if news := await changing(feed.news):
                    await self.socket.say(news)
                await signals.next_look(changed, _look_anyway_seconds())


async def agent_socket(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    secret = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1").removeprefix("Bearer ")
    await receive()
    await send({"type": "websocket.accept"})
    socket = _Socket(receive, send)
    with suppress(_Closed):
        try:
            await _serve(socket, secret)
        except CarawayError as refusal:
            retry, revoked = not isinstance(refusal, NotAllowed), isinstance(refusal, registration.Revoked)
            await socket.say(protocol.Refused(reason=str(refusal), retry=retry, revoked=revoked))
        except msgspec.DecodeError as error:
            reason = f"it sent what protocol {protocol.VERSION} does not allow ({error}). Check its version."
            await socket.say(protocol.Refused(reason=reason, retry=True))
        except db.Error as error:
            log.warning("Hung up on an agent, since the database failed: %s", error)
        with suppress(OSError, RuntimeError):
            await send({"type": "websocket.close"})


async def _serve(socket: _Socket, secret: str) -> None:
    await _token_checks(secret)  # before a stranger's message is read
    hello = await socket.hear()
    if not isinstance(hello, protocol.Hello):
        raise NotAllowed("it did not begin with Hello.")
    session = await _arrivals((secret, hello))
    conversation = _Conversation(socket, session, secret)
    try:
        await conversation.run()
    finally:
        await changing(session.close, conversation.said_goodbye)
