"""The agent's second WebSocket, which carries all its streams. It is opened when the server asks for it."""

import asyncio
import logging
import resource
from collections import Counter
from collections.abc import Awaitable, Callable

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from caraway.errors import BadInput, CarawayError
from caraway.protocol.multiplexing import Stream, StreamBroken, TooManyStreams, closing_frame
from caraway.protocol.pumps import first_cause
from caraway.protocol.streams import STREAMS_PATH, Frame, FrameKind, RunEntry, StreamRequest

logger = logging.getLogger(__name__)

MOST_STREAMS = 4096
MOST_STREAMS_PER_RUN = 512
OPEN_FILES = 4 * MOST_STREAMS
REMEMBERED_STREAMS = 4096  # so that an OPEN which is sent again is not served again

Serve = Callable[[StreamRequest, Stream], Awaitable[None]]


def _allow_more_files() -> None:
    """Each stream may hold a descriptor, and must not take the last from a job that is starting."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


class StreamLink:
    """Serves each stream in a task of its own. `dial` connects to a path of the server."""

    def __init__(self, dial: Callable[[str], connect], serve: Serve) -> None:
        self._dial = dial
        self._serve = serve
        self._wanted = asyncio.Event()
        self._outgoing = asyncio.Queue[Frame]()  # bounded by the streams' windows
        self._streams: dict[int, tuple[Stream, asyncio.Task[None]]] = {}
        self._entries = Counter[int]()  # open streams, by run
        self._seen: dict[int, None] = {}

    def want(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        """Connect whenever the server asks. Run it for as long as the agent's own connection lasts."""
        last_error = ""
        while await self._wanted.wait():
            _allow_more_files()
            try:
                async with self._dial(STREAMS_PATH) as socket:
                    last_error = ""
                    await self._carry(socket)
            except (OSError, EOFError, ValueError, WebSocketException, CarawayError) as error:
                if str(error) != last_error:
                    logger.warning("No connection for terminals, apps and file reads: %s", error)
                last_error = str(error)
            self._wanted.clear()

    async def _carry(self, socket: ClientConnection) -> None:
        self._outgoing = asyncio.Queue()
        sender = asyncio.create_task(self._send_frames(socket))
        try:
            while True:
                self._receive(Frame.decode(await socket.recv(decode=False)))
        except WebSocketException as error:
            logger.debug("The connection for streams has closed: %s", error)
        finally:
            sender.cancel()
            for stream, task in self._streams.values():
                stream.end(StreamBroken("The connection to the server broke."))
                task.cancel()

    async def _send_frames(self, socket: ClientConnection) -> None:
        try:
            while True:
                await socket.send((await self._outgoing.get()).encode())
                if not self._outgoing.empty():
                    await asyncio.sleep(0)  # a send seldom waits, and reports share this loop
        except WebSocketException:
            return

    def _receive(self, frame: Frame) -> None:
        if frame.stream in self._streams:
            stream, task = self._streams[frame.stream]
            stream.receive(frame)
            if frame.kind is FrameKind.CLOSE:
                task.cancel()
        elif frame.kind is FrameKind.OPEN:
            try:
                self._open(frame)
            except CarawayError as error:
                self._outgoing.put_nowait(closing_frame(frame.stream, error))

    def _open(self, frame: Frame) -> None:
        if frame.stream in self._seen:
            raise StreamBroken("The connection to the machine broke.")
        self._seen[frame.stream] = None
        if len(self._seen) > REMEMBERED_STREAMS:
            del self._seen[next(iter(self._seen))]
        try:
            request = msgspec.json.decode(frame.payload, type=StreamRequest)
        except msgspec.DecodeError as error:
            raise BadInput(f"The machine's agent cannot read the request: {error}") from None
        entered = Counter([request.run] if isinstance(request, RunEntry) else [])
        if len(self._streams) >= MOST_STREAMS:
            raise TooManyStreams(f"The machine has {MOST_STREAMS:,} streams open, which is its limit.")
        if any(self._entries[run] >= MOST_STREAMS_PER_RUN for run in entered):
            raise TooManyStreams(f"The job has {MOST_STREAMS_PER_RUN} connections open, which is its limit.")

        def forget(_: object) -> None:
            del self._streams[frame.stream]
            self._entries -= entered

        self._outgoing.put_nowait(Frame(FrameKind.ACCEPT, frame.stream))
        stream = Stream(frame.stream, self._outgoing.put_nowait)
        task = asyncio.create_task(self._serve_and_close(request, stream))
        task.add_done_callback(forget)
        self._streams[frame.stream] = stream, task
        self._entries += entered

    async def _serve_and_close(self, request: StreamRequest, stream: Stream) -> None:
        try:
            await self._serve(request, stream)
            stream.close()
        except Exception as failure:
            error = first_cause(failure)
            if not isinstance(error, CarawayError):
                logger.exception("A %s stream failed", type(request).__name__)
                error = CarawayError(f"The agent failed: {error!r}")
            stream.close(error)
        finally:
            stream.close(StreamBroken("The machine's agent ended the stream."))
