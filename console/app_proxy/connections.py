"""Connections to apps, each on a stream. One that has finished a request is kept a while for the next."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, suppress

import h11

from caraway.errors import CarawayError
from caraway.protocol.multiplexing import Stream
from caraway.protocol.streams import Port
from scheduler.execution.apps import Endpoint
from scheduler.operations.entry import Entry
from scheduler.streams.opening import open_stream

IDLE_SECONDS = 4  # under the 5 s of Node.js and uvicorn, so that the app seldom closes first
MOST_IDLE = 6  # for each run: as many as a browser opens
_LARGEST_HEAD = 256 << 10


class BadAnswer(CarawayError):
    """The app hung up, or does not speak HTTP."""


class Connection:
    def __init__(self, run_id: int, stream: Stream, closing: AsyncExitStack) -> None:
        self.run_id = run_id
        self.stream = stream
        self.close = closing.aclose
        self.http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_LARGEST_HEAD)
        self.is_reused = False
        self.has_answer = False
        """Whether the app has begun to answer the present request."""

    async def send(self, event: h11.Event) -> None:
        """A failure is left to the reader: an app may answer, as with 413, and hang up without reading."""
        if isinstance(event, h11.Data) and not event.data:  # an empty chunk would end the body
            return
        with suppress(CarawayError):
            await self.stream.write(self.http.send(event) or b"")

    async def next_event(self) -> h11.Event:
        try:
            while not isinstance(event := self.http.next_event(), h11.Event):
                self.http.receive_data(await self.stream.read())
        except h11.RemoteProtocolError:
            raise BadAnswer("The app hung up, or its answer was not HTTP.") from None
        return event


_idle: defaultdict[int, dict[Connection, asyncio.Task[None]]] = defaultdict(dict)  # by run
_keepers: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly


async def connect(entry: Entry, endpoint: Endpoint) -> Connection:
    closing = AsyncExitStack()
    request = Port(run=entry.run_id, port=endpoint.port, socket=endpoint.socket, is_for_page=True)
    stream = await closing.enter_async_context(open_stream(entry.machine_id, request))
    return Connection(entry.run_id, stream, closing)


async def reuse_or_connect(entry: Entry, endpoint: Endpoint) -> Connection:
    if entry.run_id not in _idle:
        return await connect(entry, endpoint)
    connection = next(reversed(_idle[entry.run_id]))
    _forget(connection).cancel()
    return connection


async def give_back(connection: Connection) -> None:
    """Keep the connection if its request and answer were both whole, and otherwise close it."""
    http = connection.http
    is_clean = http.our_state is h11.DONE and http.their_state is h11.DONE and not any(http.trailing_data)
    if not is_clean or connection.stream.is_closed or len(_idle.get(connection.run_id, ())) >= MOST_IDLE:
        await connection.close()
        return
    http.start_next_cycle()
    connection.is_reused = True
    connection.has_answer = False
    keeper = _idle[connection.run_id][connection] = asyncio.create_task(_keep(connection))
    _keepers.add(keeper)
    keeper.add_done_callback(_keepers.discard)


async def _keep(connection: Connection) -> None:
    """Close an idle connection when its time is up, or as soon as the app closes it or speaks unasked."""
    with suppress(TimeoutError, CarawayError):
        async with asyncio.timeout(IDLE_SECONDS):
            await connection.stream.read()
    _forget(connection)
    await connection.close()


def _forget(connection: Connection) -> asyncio.Task[None]:
    of_run = _idle[connection.run_id]
    keeper = of_run.pop(connection)
    if not of_run:
        del _idle[connection.run_id]
    return keeper
