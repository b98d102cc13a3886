"""One end of a stream, among the many that share a connection. The agent and the server use the same class.

A writer may be at most WINDOW bytes ahead of its reader. So whatever passes frames on never has to wait, a
slow reader slows only its own writer, and a stream's memory is bounded wherever its bytes happen to be.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable

from caraway.errors import BadInput, CarawayError, Conflict, NotAllowed, NotFound
from caraway.protocol.streams import Frame, FrameKind

LARGEST_PIECE = 256 << 10
WINDOW = 1 << 20
PIECE_OVERHEAD = 128  # counted for each piece, so that the window also bounds a flood of tiny ones
LONGEST_ERROR = 8192


class StreamBroken(CarawayError):
    """The other end cannot be reached, or has gone. A new stream may work."""


class TooManyStreams(CarawayError):
    """A user, a run or a machine has as many streams open as it may."""


_ERRORS = {
    kind.__name__: kind for kind in (BadInput, Conflict, NotAllowed, NotFound, StreamBroken, TooManyStreams)
}


def closing_frame(stream_id: int, error: CarawayError | None) -> Frame:
    if error is None:
        return Frame(FrameKind.CLOSE, stream_id)
    name = next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), "")
    return Frame(FrameKind.CLOSE, stream_id, f"{name}:{error}".encode(errors="replace"))


def _error_in(payload: bytes) -> CarawayError | None:
    name, _, cause = payload[:LONGEST_ERROR].decode(errors="replace").partition(":")
    return _ERRORS.get(name, CarawayError)(cause) if payload else None


class Stream:
    """Bytes both ways. `send` takes each outgoing frame without waiting, and `receive` each incoming one."""

    def __init__(self, stream_id: int, send: Callable[[Frame], None]) -> None:
        self.id = stream_id
        self._send = send
        self._error: CarawayError | None = None
        self._closed = asyncio.Event()

        self._pieces = deque[bytes]()
        self._readable = asyncio.Event()
        self._has_eof = False
        self._peer_credit = WINDOW
        self._taken = 0  # read since the last CREDIT

        self._credit = WINDOW
        self._writable = asyncio.Event()
        self._writing = asyncio.Lock()
        self._sent_eof = False

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    @property
    def is_writing(self) -> bool:
        """Whether a write is waiting for the reader."""
        return self._writing.locked()

    async def read(self) -> bytes:
        """The next piece, as it was written, or b"" at the end. An error comes after all that preceded it."""
        while not self._pieces:
            if self._has_eof:
                return b""
            if self._error:
                raise self._error
            self._readable.clear()
            await self._readable.wait()
        piece = self._pieces.popleft()
        self._taken += len(piece) + PIECE_OVERHEAD
        if self._taken >= WINDOW // 4 and not self.is_closed:
            self._send(Frame(FrameKind.CREDIT, self.id, self._taken.to_bytes(4)))
            self._peer_credit += self._taken
            self._taken = 0
        return piece

    async def write(self, data: bytes) -> None:
        """Send the data, in one piece if it is at most LARGEST_PIECE. Waits while the reader is behind."""
        async with self._writing:
            for start in range(0, len(data), LARGEST_PIECE):
                piece = data[start : start + LARGEST_PIECE]
                cost = len(piece) + PIECE_OVERHEAD
                while self._credit < cost and not self.is_closed:
                    self._writable.clear()
                    await self._writable.wait()
                if self.is_closed or self._sent_eof:
                    raise self._error or StreamBroken("The stream has ended.")
                self._credit -= cost
                self._send(Frame(FrameKind.DATA, self.id, piece))

    async def write_eof(self) -> None:
        async with self._writing:
            if not (self._sent_eof or self.is_closed):
                self._sent_eof = True
                self._send(Frame(FrameKind.EOF, self.id))

    def close(self, error: CarawayError | None = None) -> None:
        """End both directions. The other end reads what was written, and then the end or the error."""
        if not self.is_closed:
            self._send(closing_frame(self.id, error))
            self.end(error)

    async def closed(self) -> None:
        """Wait until either end has closed the stream. Raises the error that it ended with."""
        await self._closed.wait()
        if self._error:
            raise self._error

    def receive(self, frame: Frame) -> None:
        if self.is_closed:
            return
        match frame.kind:
            case FrameKind.DATA if frame.payload:
                self._peer_credit -= len(frame.payload) + PIECE_OVERHEAD
                if self._peer_credit < 0:
                    self.close(StreamBroken("More was sent on the stream than its reader had room for."))
                    return
                self._pieces.append(frame.payload)
                self._readable.set()
            case FrameKind.EOF:
                self._has_eof = True
                self._readable.set()
            case FrameKind.CREDIT:
                self._credit = min(self._credit + int.from_bytes(frame.payload[:4]), WINDOW)
                self._writable.set()
            case FrameKind.CLOSE:
                self.end(_error_in(frame.payload))

    def end(self, error: CarawayError | None) -> None:
        """Close this end only, since the other has closed or cannot be reached."""
        if self.is_closed:
            return
        self._error = error
        self._has_eof = self._has_eof or error is None
        self._closed.set()
        self._readable.set()
        self._writable.set()
