"""Opening a stream to an agent, from the event loop of any process."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import msgspec
from django.conf import settings

from caraway.errors import CarawayError
from caraway.protocol.multiplexing import Stream, StreamBroken
from caraway.protocol.streams import Frame, FrameKind, StreamRequest
from scheduler import signals
from scheduler.streams import calls, links

PATIENCE_SECONDS = 10.0  # longer than an agent takes to find a server that has restarted
FIRST_RETRY_SECONDS = 0.01
LONGEST_RETRY_SECONDS = 0.5
LONGEST_ANSWER = 64 << 20


@asynccontextmanager
async def open_stream(
    machine_id: int, request: StreamRequest, patience_seconds: float = PATIENCE_SECONDS
) -> AsyncIterator[Stream]:
    """A stream that the agent is serving. Raises StreamBroken if the agent cannot be reached in time.

    The handler's refusal comes from the first read or write. Leaving the block cancels the handler, so one
    that must take all that was written is waited for, with `stream.closed()`.
    """
    call = calls.Call(machine_id)
    calls.under_way[call.stream.id] = call
    try:
        opening = Frame(FrameKind.OPEN, call.stream.id, msgspec.json.encode(request))
        await _reach_agent(call, opening, patience_seconds)
        yield call.stream
    finally:
        call.stream.close(StreamBroken("The other end of the stream has left."))
        del calls.under_way[call.stream.id]


async def ask(machine_id: int, request: StreamRequest, most_bytes: int = LONGEST_ANSWER) -> bytes:
    """All that the agent writes in answer to a request."""
    answer = bytearray()
    async with open_stream(machine_id, request) as stream:
        while piece := await stream.read():
            answer += piece
            if len(answer) > most_bytes:
                raise CarawayError(f"The machine's answer is longer than {most_bytes:,} bytes.")
    return bytes(answer)


async def _reach_agent(call: calls.Call, opening: Frame, patience_seconds: float) -> None:
    """Send the OPEN by every path until it is answered. The agent serves it once, however often it comes."""
    deadline = time.monotonic() + patience_seconds
    pause = FIRST_RETRY_SECONDS
    while not call.answered.is_set():
        if time.monotonic() > deadline:
            raise StreamBroken("The job's machine does not answer. Try again shortly.")
        is_retry = pause > FIRST_RETRY_SECONDS
        if link := links.held.get(call.machine_id):
            call.tried.add(link)
            link.to_agent(call, opening)
        if not settings.EMBEDDED and (is_retry or not link):
            from scheduler.streams import relay

            relay.of_this_process().offer(call.machine_id, opening)
        if is_retry or (settings.EMBEDDED and not link):
            signals.announce_now(signals.streams_for(call.machine_id))
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await call.answered.wait()
        pause = min(pause * 1.5, LONGEST_RETRY_SECONDS)


@contextmanager
def holding(machine_id: int) -> Iterator[links.Link]:
    """Offer the agent's socket, which the caller holds, to the streams of every process."""
    link = links.Link(machine_id)
    link.open()
    _tell_relay()
    try:
        yield link
    finally:
        link.close()
        _tell_relay()


def _tell_relay() -> None:
    if not settings.EMBEDDED:
        from scheduler.streams import relay

        relay.of_this_process().wake()
