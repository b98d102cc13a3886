"""Bundles: any number of files in one stream, as a line of JSON for each entry and then its bytes.

Unlike tar, a bundle can say that the sender failed or that the receiver has a part already. It has an end
mark, so a stream that was cut short is never taken for a whole one.
"""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Protocol

import msgspec

from caraway.errors import BadInput, CarawayError
from caraway.protocol import STREAMS, Amount, Small

PIECE_BYTES = 1 << 20
LONGEST_LINE = 1 << 16
DEEPEST_NAME = 100


class Kind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"  # a symbolic link to `text`. Only the receiver of an image makes it
    STREAM = "stream"  # named as in STREAMS. Its bytes belong at `offset`
    PART = "part"  # what follows is the next Source's, and `text` is its fingerprint
    KNOWN = "known"  # a PART of which nothing follows, since the receiver has it
    FAILED = "failed"  # `text` says why, and `mode` is the errno
    END = "end"


class Entry(msgspec.Struct, omit_defaults=True):
    kind: Kind
    raw_name: bytes = b""  # a file's name need not be UTF-8
    size: Amount = 0
    mode: Small = 0
    offset: Amount = 0
    text: str = ""

    @property
    def name(self) -> str:
        return os.fsdecode(self.raw_name)


Item = tuple[Entry, Iterable[bytes]]
"""An entry, and its bytes in pieces. They can be read only until the next item is taken."""


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def readline(self, size: int, /) -> bytes: ...


class FileError(CarawayError):
    """A file could not be read or written. The message names it."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(printable(message))
        self.errno = number


class SenderFailed(FileError):
    """The sender of a bundle had a FileError."""


class CutShort(ConnectionError):
    def __init__(self) -> None:
        super().__init__("the files' stream was cut short")


def printable(text: str) -> str:
    """Escape and shorten a text, which may hold any file's name, to fit a message and one line of a log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:4000])[:4000]


@contextlib.contextmanager
def trying_to(verb: str, path: str) -> Iterator[None]:
    """Turn an OSError into a FileError that says "cannot VERB 'PATH'"."""
    try:
        yield
    except (OSError, ValueError) as error:  # a ValueError is a NUL in the path
        number = getattr(error, "errno", None) or errno.EINVAL
        cause = getattr(error, "strerror", None) or error
        raise FileError(f"cannot {verb} '{path}': {cause} (errno {number})", number) from error


def check_name(name: str) -> None:
    """Raise BadInput unless the name is a relative path that stays inside its folder."""
    parts = name.split("/")
    if "\0" in name or not {"", ".", ".."}.isdisjoint(parts):
        raise BadInput(f"{name[:200]!r} cannot name a file: give a relative path without . or .. in it.")
    if len(parts) > DEEPEST_NAME or len(name) > 3000 or any(len(os.fsencode(part)) > 255 for part in parts):
        raise BadInput(f"The name {name[:80]!r}... is too long, or more than {DEEPEST_NAME} folders deep.")


def exactly(stream: Readable, size: int) -> Iterator[bytes]:
    """Read `size` bytes in pieces, or raise CutShort."""
    while size:
        if not (piece := stream.read(min(size, PIECE_BYTES))):
            raise CutShort
        size -= len(piece)
        yield piece


def _line(entry: Entry) -> bytes:
    return msgspec.json.encode(entry) + b"\n"


def length(entries: Iterable[Entry]) -> int:
    """The size in bytes of a bundle of these entries."""
    return sum(len(_line(entry)) + entry.size for entry in entries) + len(_line(Entry(Kind.END)))


def encode(items: Iterable[Item], send_errors: bool = True) -> Iterator[bytes]:
    """The bytes of a bundle. Small pieces are joined, so that many small files make few writes.

    With `send_errors`, a FileError between two files is sent to the receiver. Any other is raised.
    """
    buffer = bytearray()
    between_files = True
    try:
        for entry, pieces in items:
            buffer += _line(entry)
            between_files = False
            for piece in pieces:
                if len(buffer) + len(piece) < PIECE_BYTES // 4:
                    buffer += piece
                    continue
                yield from filter(None, (bytes(buffer), piece))
                buffer.clear()
            between_files = True
    except FileError as error:
        if not (send_errors and between_files):
            raise
        buffer += _line(Entry(Kind.FAILED, mode=error.errno, text=str(error)))
    yield bytes(buffer + _line(Entry(Kind.END)))


def decode(stream: Readable) -> Iterator[Item]:
    """The items of a bundle. Names are checked, so none leads out of the folder that it is written to."""
    while (entry := _read_entry(stream)).kind is not Kind.END:
        if entry.kind is Kind.FAILED:
            raise SenderFailed(entry.text, entry.mode)
        if entry.kind in (Kind.FILE, Kind.FOLDER, Kind.LINK):
            check_name(entry.name)
        elif entry.kind is Kind.STREAM and entry.name not in STREAMS:
            raise BadInput(f"There is no stream named {entry.name[:80]!r}.")
        pieces = exactly(stream, entry.size)
        yield entry, pieces
        for _ in pieces:  # skip what the caller did not read
            pass


def _read_entry(stream: Readable) -> Entry:
    line = stream.readline(LONGEST_LINE)
    if len(line) < LONGEST_LINE and not line.endswith(b"\n"):
        raise CutShort
    try:
        return msgspec.json.decode(line, type=Entry)
    except msgspec.DecodeError as error:
        raise BadInput(f"This is not a bundle of files: {error}.") from None
