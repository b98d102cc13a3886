"""What a stream may be opened for, and the frames that carry streams between an agent and the server.

Streams have a WebSocket of their own, so that their bytes never queue ahead of reports. The agent opens it
when the server sends `OpenStreamLink`. Each binary message is one frame: its kind, a stream's id, a payload.

A new kind of stream is a member of `StreamRequest`, and a case in caraway/agent/streams/handlers.py.
"""

from __future__ import annotations

import struct
from enum import IntEnum
from typing import Annotated, NamedTuple, Self

from msgspec import Meta

from caraway.protocol.basics import Amount, Message, Text

STREAMS_PATH = "/agent/streams"


class OpenStreamLink(Message, kw_only=True):
    """Asks the agent to open its WebSocket for streams, unless that is open."""


class RunEntry(Message, kw_only=True):
    """A request to get inside a run, which only the job's owner may make."""

    run: Amount

    def describe(self) -> str:
        """What the user did, for the job's events, such as "Opened a terminal"."""
        raise NotImplementedError

    def visit(self) -> str:
        """Requests with the same value continue one visit, and share its event."""
        return self.describe()


class Port(RunEntry, kw_only=True):
    """A connection to a TCP port that the run listens on, or else to a Unix socket in its folder."""

    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    socket: Text = ""  # relative to the run's scratch folder

    def describe(self) -> str:
        return f"Connected to socket {self.socket}" if self.socket else f"Connected to port {self.port}"


# fmt: off
StreamRequest = (
    Port
)
# fmt: on


class FrameKind(IntEnum):
    OPEN = 1  # from the server, with a StreamRequest as JSON. Sent again until it is answered
    ACCEPT = 2  # from the agent
    DATA = 3
    EOF = 4  # no more DATA follows in this direction
    CREDIT = 5  # the reader has taken so much, and the writer may send as much again
    CLOSE = 6  # ends both directions. The payload is an error, if there was one
    LOST = 7  # from the web process that held the agent's socket, once that has closed


_HEADER = struct.Struct("!BQ")


class Frame(NamedTuple):
    kind: FrameKind
    stream: int
    payload: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(self.kind, self.stream) + self.payload

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError if the data is no frame."""
        if len(data) < _HEADER.size:
            raise ValueError("a frame is too short")
        kind, stream = _HEADER.unpack_from(data)
        return cls(FrameKind(kind), stream, data[_HEADER.size :])
