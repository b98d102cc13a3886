"""What passes between a client and a command that it runs inside a job. The first byte is a message's kind.

A session is one such command. It outlives its connection for a while, so each side numbers the bytes that it
sends, and keeps those that the other has yet to acknowledge. Output and error output share one numbering.
Numbers are unsigned and big-endian.
"""

import struct
from enum import IntEnum
from typing import Annotated

import msgspec
from msgspec import Meta

from caraway.protocol.basics import Amount, Message

MOST_DATA = 128 << 10  # in one message, after its kind
MOST_WINDOW = 4 << 20
INPUT_WINDOW = 2 << 20
"""The most input that a client sends beyond the last POSITION, so that its other messages are never stuck."""

SIZE = struct.Struct(">HH")
OFFSET = struct.Struct(">Q")
OFFSETS = struct.Struct(">QQQ")

Length = Annotated[int, Meta(ge=0, lt=1 << 16)]
Word = Annotated[str, Meta(max_length=100_000, pattern=r"^[^\x00]*$")]


class Kind(IntEnum):
    # From the client
    INPUT = 0  # the bytes
    END_OF_INPUT = 1  # safe to repeat
    RESIZE = 2  # SIZE: rows, columns
    SIGNAL = 3  # one byte: Linux's number
    SEEN = 4  # OFFSET: the output that the client has dealt with
    HANG_UP = 5  # the client will not come back, so the session ends now
    # From the agent
    OUTPUT = 16  # the bytes
    ERROR_OUTPUT = 17  # the bytes. With a pty there is none
    EXIT = 18  # TerminalExit, as JSON. It is the last message
    # OFFSETS: that of the next output, how much input the command has taken, and where its output ends so far.
    # It begins each connection, and the client then repeats the rest of its input. Later ones acknowledge input
    POSITION = 19
    NOTICE = 20  # UTF-8: words of the pool's for the user, which are no part of the output


class TerminalRequest(Message, kw_only=True):
    """Start a session in a run, or come back to one. It has one client, so the last is then sent away."""

    run: Amount = 0
    session: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{8,64}\Z")]  # of the client's choosing
    must_exist: bool = False  # the client has been connected, so a new session would be a surprise
    offset: Amount = 0  # of the output that it wants first. If that is gone, it gets the oldest that is kept
    # The most output that it wants beyond its last SEEN. With 0 it sends none, and may miss output on a break
    window: Annotated[int, Meta(ge=0, le=MOST_WINDOW)] = 0
    command: Word = ""  # a line for the account's shell. Empty: the shell itself
    shells: Annotated[list[Word], Meta(max_length=16)] = []  # to try before the account's own
    greets: bool = False  # the output begins with a line that names the job and its pid
    has_pty: bool = True
    term: Annotated[str, Meta(pattern=r"^[\w.+-]{1,64}\Z")] = "xterm-256color"
    rows: Length = 24
    columns: Length = 80


class TerminalExit(msgspec.Struct, kw_only=True):
    """Why the client gets no more."""

    code: int | None  # the command's, or 128 and the signal that killed it. None: it did not end by itself
    reason: str = ""  # if there is no code: a sentence, such as "The job has ended."


def pack(kind: Kind, body: bytes = b"") -> bytes:
    return bytes([kind]) + body
