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
from caraway.protocol.reads import FeedInput, Look, Read

STREAMS_PATH = "/agent/streams"

Length = Annotated[int, Meta(ge=0, lt=1 << 16)]
Word = Annotated[str, Meta(max_length=100_000, pattern=r"^[^\x00]*$")]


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

    def suits_a_suspended_job(self) -> bool:
        """Whether it needs nothing of the job's processes, so that a client can come back meanwhile."""
        return False


class Port(RunEntry, kw_only=True):
    """A connection to a TCP port that the run listens on, or else to a Unix socket in its folder."""

    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    socket: Text = ""  # relative to the run's scratch folder
    only_watch: bool = False  # connect to nothing, and only last as long as the user may stay
    is_for_page: bool = False  # of an app, which polls while it is open

    def describe(self) -> str:
        return f"Connected to socket {self.socket}" if self.socket else f"Connected to port {self.port}"

    def suits_a_suspended_job(self) -> bool:
        return self.only_watch


class PageReport(Message, kw_only=True):
    """From an open page of the run's app: whether anybody has touched it since its last report."""

    run: Amount
    was_used: bool


class TerminalRequest(RunEntry, kw_only=True):
    """Start a session in a run, or come back to one. It has one client, so the last is then sent away."""

    session: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{8,64}\Z")]  # of the client's choosing
    must_exist: bool = False  # the client has been connected, so a new session would be a surprise
    offset: Amount = 0  # of the output that it wants first. If that is gone, it gets the oldest that is kept
    # The most output that it wants beyond its last SEEN. With 0 it sends none, and may miss output on a break
    window: Annotated[int, Meta(ge=0, le=2 << 20)] = 0
    command: Word = ""  # a line for the account's shell. Empty: the shell itself
    shells: Annotated[list[Word], Meta(max_length=16)] = []  # to try before the account's own
    greets: bool = False  # the output begins with a line that names the job and its pid
    has_pty: bool = True
    term: Annotated[str, Meta(pattern=r"^[\w.+-]{1,64}\Z")] = "xterm-256color"
    rows: Length = 24
    columns: Length = 80

    def describe(self) -> str:
        """It leaves the command out, which may hold a secret."""
        return "Ran a command in the job" if self.command else "Opened a terminal"

    def visit(self) -> str:
        return self.session

    def suits_a_suspended_job(self) -> bool:
        return self.must_exist


# fmt: off
StreamRequest = (
    Port
    | PageReport
    | Read
    | Look
    | FeedInput
    | TerminalRequest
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
