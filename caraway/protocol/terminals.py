"""What passes between a client and a command that it runs inside a job. The first byte is a message's kind.

A session is one such command. It outlives its connection for a while, so each side numbers the bytes that it
sends, and keeps those that the other has yet to acknowledge. Output and error output share one numbering.
Numbers are unsigned and big-endian. `TerminalRequest`, in streams.py, opens a connection.
"""

import struct
from enum import IntEnum

import msgspec

JOB_HAS_ENDED = "The job has ended."
MOST_DATA = 128 << 10  # in one message, after its kind
INPUT_WINDOW = 2 << 20
"""The most input that a client sends beyond the last POSITION, so that its other messages are never stuck."""

SIZE = struct.Struct(">HH")
OFFSET = struct.Struct(">Q")
OFFSETS = struct.Struct(">QQQ")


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
    # OFFSETS: that of the next output, how much input the command has taken, and where its output now ends.
    # It begins each connection, and the client then repeats the rest of its input. Others acknowledge input
    POSITION = 19
    NOTICE = 20  # UTF-8: words of the pool's for the user, which are no part of the output


class TerminalExit(msgspec.Struct, kw_only=True):
    """Why the client gets no more."""

    code: int | None  # the command's, or 128 and the signal that killed it. None: it did not end by itself
    reason: str = ""  # if there is no code: a sentence, such as "The job has ended."


def pack(kind: Kind, body: bytes = b"") -> bytes:
    return bytes([kind]) + body
