"""Passing frames through Redis, between the process that opened a stream and the one that holds its agent.

Each process subscribes to an inbox of its own, and to a channel for each agent that it holds. An OPEN goes
to the agent's channel, and all later frames from inbox to inbox. Redis stores nothing. It also tells a
publisher whether anyone is subscribed, which is how a process learns that another has died.

No frame may go missing from a stream that carries on. So batches are numbered, any doubt ends the streams
that two processes share, and a process that loses Redis comes back with a new inbox.
"""

from __future__ import annotations

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
from django.conf import settings
from django.utils.crypto import salted_hmac
from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError

from caraway.protocol.multiplexing import StreamBroken, closing_frame
from caraway.protocol.pumps import first_to_end
from caraway.protocol.streams import Frame, FrameKind
from scheduler.streams import calls, links

log = logging.getLogger(__name__)

PING_SECONDS = 1.0
SILENCE_SECONDS = 30.0  # after which a process counts as frozen, or Redis as gone
RETRY_SECONDS = 0.5
# Redis hangs up on a subscriber that is 8 MB behind for a minute, or 32 MB at any time
MOST_UNREAD_BYTES = 2 << 20
BATCH_BYTES = 512 << 10


class _Item(msgspec.Struct, array_like=True):
    machine_id: int
    is_for_agent: bool
    frame: Frame


class _Batch(msgspec.Struct, array_like=True):
    sender: str
    number: int  # from 1. Negative: the sender has ended all shared streams. 0: an OPEN, to whoever hears it
    read_bytes: int = 0  # of the receiver's batches, since the sender last said
    items: list[_Item] = []


_decode = msgspec.msgpack.Decoder(_Batch).decode


class _Peer:
    """Another process. To a link it is a caller, and to a call it is a path."""

    def __init__(self, inbox: str, wake: Callable[[], None]) -> None:
        self.inbox = inbox
        self._wake = wake
        self.waiting = deque[_Item]()
        self.sent = self.received = 0  # batches
        self.unread_bytes = 0  # of ours, as far as we know
        self.read_bytes = 0  # of its, which it has not been told of
        self.sent_at = self.heard_at = time.monotonic()

    def to_agent(self, caller: calls.Call, frame: Frame) -> None:
        self.post(_Item(caller.machine_id, True, frame))

    def from_agent(self, link: links.Link, frame: Frame) -> None:
        self.post(_Item(link.machine_id, False, frame))

    def post(self, item: _Item) -> None:
        self.waiting.append(item)
        self._wake()

    @property
    def owes_credit(self) -> bool:
        return self.read_bytes >= MOST_UNREAD_BYTES // 4

    def next_batch(self, sender: str) -> _Batch | None:
        items = []
        size = 0
        while self.waiting and size < BATCH_BYTES and self.unread_bytes + size < MOST_UNREAD_BYTES:
            items.append(self.waiting.popleft())
            size += len(items[-1].frame.payload)
        if not (items or self.owes_credit or time.monotonic() - self.sent_at >= PING_SECONDS):
            return None
        self.sent += 1
        self.sent_at = time.monotonic()
        self.unread_bytes += size
        read_bytes, self.read_bytes = self.read_bytes, 0
        return _Batch(sender, self.sent, read_bytes, items)

    def end_streams(self) -> None:
        error = StreamBroken("The server lost its connection to the process that holds the job's machine.")
        for call in calls.under_way.values():
            if call.path is self:
                call.stream.end(error)
        for link in links.held.values():
            for stream_id in [key for key, caller in link.callers.items() if caller is self]:
                link.to_agent(self, closing_frame(stream_id, error))


class Relay:
    def __init__(self, url: str) -> None:
        self._pool: Any = ConnectionPool.from_url(url, protocol=2, socket_timeout=None)
        # Channels are common to all the databases of a Redis, and so to all the pools that use it
        pool_key = salted_hmac("streams", str(self._pool.connection_kwargs.get("db", 0))).hexdigest()
        self._prefix = f"caraway.streams.{pool_key[:16]}"
        self._inbox = ""
        self._peers: dict[str, _Peer] = {}
        self._notices: list[tuple[str, _Batch]] = []  # for other channels than a peer's inbox
        self._subscribed: set[int] = set()  # machines
        self._is_ready = False
        self._has_work = asyncio.Event()
        self.loop = asyncio.get_running_loop()
        self.task = asyncio.create_task(self._stay_connected())

    def wake(self) -> None:
        """Call it when this process has gained or lost a link."""
        self._has_work.set()

    def offer(self, machine_id: int, opening: Frame) -> None:
        """Send an OPEN to whichever process holds the agent, if one does."""
        if self._is_ready:
            batch = _Batch(self._inbox, 0, items=[_Item(machine_id, True, opening)])
            self._notices.append((self._channel_of(machine_id), batch))
            self.wake()

    def _channel_of(self, machine_id: int) -> str:
        return f"{self._prefix}.machine.{machine_id}"

    async def _stay_connected(self) -> None:
        while True:
            self._inbox = f"{self._prefix}.{secrets.token_hex(8)}"
            # Bare connections, since a client would connect again by itself, and hide what was lost
            subscriber, publisher = self._pool.make_connection(), self._pool.make_connection()
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    await subscriber.send_command("SUBSCRIBE", self._inbox)
                    await subscriber.read_response()
                self._is_ready = True
                await first_to_end(self._read(subscriber), self._write(subscriber, publisher))
            except (RedisError, OSError, msgspec.DecodeError) as error:
                if self._is_ready:
                    log.warning("Streams between web processes have ended, since Redis failed: %r", error)
            finally:
                self._is_ready = False
                self._subscribed.clear()
                self._notices.clear()
                while self._peers:
                    self._peers.popitem()[1].end_streams()
                await subscriber.disconnect(nowait=True)
                await publisher.disconnect(nowait=True)
            await asyncio.sleep(RETRY_SECONDS)

    async def _read(self, subscriber: Any) -> None:
        while True:
            kind, *_, data = await subscriber.read_response()
            if kind == b"message":
                self._receive(_decode(data))

    def _receive(self, batch: _Batch) -> None:
        if batch.sender == self._inbox:
            return
        if batch.number < 0:
            self._drop(batch.sender)
            return
        if batch.sender not in self._peers:
            self._peers[batch.sender] = _Peer(batch.sender, self.wake)
            self.wake()
        peer = self._peers[batch.sender]
        peer.heard_at = time.monotonic()
        if batch.number:
            peer.received += 1
            if batch.number != peer.received:
                self._hang_up_on(peer)
                return
            peer.unread_bytes -= batch.read_bytes
            peer.read_bytes += sum(len(item.frame.payload) for item in batch.items)
        for item in batch.items:
            self._deliver(peer, item)
        if peer.waiting or peer.owes_credit:
            self.wake()

    def _deliver(self, peer: _Peer, item: _Item) -> None:
        frame = item.frame
        if item.is_for_agent:
            if link := links.held.get(item.machine_id):
                link.to_agent(peer, frame)
        elif call := calls.under_way.get(frame.stream):
            call.from_agent(peer, frame)
        elif frame.kind is FrameKind.ACCEPT:  # its caller gave up waiting
            peer.post(_Item(item.machine_id, True, closing_frame(frame.stream, StreamBroken("Given up."))))

    def _drop(self, inbox: str) -> None:
        if peer := self._peers.pop(inbox, None):
            peer.end_streams()

    def _hang_up_on(self, peer: _Peer) -> None:
        self._drop(peer.inbox)
        self._notices.append((peer.inbox, _Batch(self._inbox, -1)))
        self.wake()

    async def _write(self, subscriber: Any, publisher: Any) -> None:
        timer = None
        while True:
            self._has_work.clear()
            async with asyncio.timeout(SILENCE_SECONDS):
                await self._follow_links(subscriber)
                has_sent = await self._publish(publisher)
            if not has_sent:
                timer = self.loop.call_later(PING_SECONDS, self.wake) if self._peers else None
                await self._has_work.wait()
                if timer:
                    timer.cancel()

    async def _follow_links(self, subscriber: Any) -> None:
        for machine_id in self._subscribed ^ links.held.keys():
            command = "UNSUBSCRIBE" if machine_id in self._subscribed else "SUBSCRIBE"
            self._subscribed ^= {machine_id}
            await subscriber.send_command(command, self._channel_of(machine_id))

    async def _publish(self, publisher: Any) -> bool:
        """Send all that is due in one round trip. Returns whether anything was."""
        for peer in list(self._peers.values()):
            if time.monotonic() - peer.heard_at > SILENCE_SECONDS:
                self._hang_up_on(peer)
        due, self._notices = self._notices, []
        for peer in self._peers.values():
            if batch := peer.next_batch(self._inbox):
                due.append((peer.inbox, batch))
        if not due:
            return False
        commands = [("PUBLISH", channel, msgspec.msgpack.encode(batch)) for channel, batch in due]
        await publisher.send_packed_command(publisher.pack_commands(commands))
        for channel, _ in due:
            if not await publisher.read_response():
                self._drop(channel)
        return True


_relay: Relay | None = None


def of_this_process() -> Relay:
    """The relay, which starts at its first use. Only the full stack has one."""
    global _relay
    if _relay is None or _relay.task.done() or _relay.loop is not asyncio.get_running_loop():
        _relay = Relay(settings.REDIS_URL)
    return _relay
