"""Reads the events of a user log, without asking the server."""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import BufferedReader

from caraway.errors import NotFound

SUBMITTED = 0
EXECUTING = 1
TERMINATED = 5
ABORTED = 9
PIECE_BYTES = 1 << 20
_HEADER = re.compile(rb"^(\d{3}) \((\d{1,18})\.(\d{1,18})\.\d+\) (.*)", re.MULTILINE)


class Event:
    def __init__(self, header: re.Match[bytes]) -> None:
        self.number = int(header[1])
        self.job = (int(header[2]), int(header[3]))
        self.headline = header[4]
        self.text = header.string


class UserLog:
    """A log that may still be growing."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self._unfinished = b""

    def new_events(self) -> Iterator[Event]:
        """Each whole event that was written since the last call."""
        while data := self._file.read(PIECE_BYTES):
            *records, rest = (self._unfinished + data).replace(b"\r\n", b"\n").split(b"\n...\n")
            self._unfinished = rest[-PIECE_BYTES:]
            yield from map(Event, filter(None, map(_HEADER.search, records)))


def open_log(path: str) -> BufferedReader:
    try:
        return open(path, "rb")
    except OSError as error:
        raise NotFound(f"Couldn't open {path}: {error.strerror}") from None


def clusters_in(path: str) -> set[int]:
    with open_log(path) as file:
        return {event.job[0] for event in UserLog(file).new_events()}
