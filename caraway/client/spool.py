"""Sends a cluster's inputs to the pool's spool, and fetches a job's outputs from it."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import posixpath
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from caraway.client.rest import Client
from caraway.client.transport import PoolUnreachable
from caraway.protocol import Delivery, Source
from caraway.transfer import bundles, reader
from caraway.transfer.writer import land

PROGRESS_DELAY_SECONDS = 0.5
EVENT_END = b"\n...\n"


def with_progress(pieces: Iterable[bytes], what: str, total: int) -> Iterator[bytes]:
    """Pass the pieces through. On a terminal, show progress once the transfer has taken a while."""
    done = 0
    shown = False
    due = time.monotonic() + PROGRESS_DELAY_SECONDS
    try:
        for piece in pieces:
            yield piece
            done = min(done + len(piece), total)
            if time.monotonic() >= due and sys.stderr.isatty():
                shown = True
                due = time.monotonic() + 0.2
                sys.stderr.write(f"\r{what}: {done / 2**20:,.0f} of {total / 2**20:,.0f} MB\x1b[K")
                sys.stderr.flush()
    finally:
        if shown:
            sys.stderr.write("\r\x1b[K")


def upload_inputs(client: Client, cluster: int, paths: list[str]) -> None:
    """Send the files and folders at these absolute paths, which releases the cluster's spooling hold.

    The jobs' submit events are then appended to their user logs, so that condor_wait knows of them.
    """
    sources = [Source(path, posixpath.normpath(path).lstrip("/")) for path in paths]
    files = [found for source in sources for found in reader.walk(source)]
    length = bundles.length(found.entry for found in files)
    body = with_progress(bundles.encode(reader.opened(files), send_errors=False), "Sending inputs", length)
    answer = client.open("PUT", f"/clusters/{cluster}/inputs", body, length).read()
    for path, events in msgspec.json.decode(answer, type=dict[str, str]).items():
        with _appending_to(path) as log:
            log.write(events.encode())


class _Stream(io.RawIOBase):
    """A readable file over an iterator of bytes."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


def fetch_outputs(client: Client, job: str) -> None:
    """Write a job's outputs where its submit file says, and append its events to its user logs.

    A job with no folder of its own has its outputs written to the current one.
    """
    response = client.open("GET", f"/jobs/{job}/bundle")
    pieces = with_progress(response.pieces(), f"Fetching {job}", int(response.headers["x-size"]))
    stream = io.BufferedReader(_Stream(pieces), 1 << 16)
    delivery = msgspec.json.decode(stream.readline(), type=Delivery)
    delivery.destination.folder = os.path.abspath(delivery.destination.folder)
    try:
        land(bundles.decode(stream), delivery.destination, job)
    except bundles.CutShort:
        raise PoolUnreachable(f"The outputs of job {job} were cut short, so none was written.") from None
    _log_events(delivery)


def fetch_events(client: Client, job: str) -> None:
    """Append a job's events to its user logs, without fetching its outputs."""
    answer = client.open("GET", f"/jobs/{job}/bundle?files=false").read()
    _log_events(msgspec.json.decode(answer, type=Delivery))


def _log_events(delivery: Delivery) -> None:
    for path in delivery.logs:
        _append_missing(path, _events(delivery.events.encode()))


@contextlib.contextmanager
def _appending_to(path: str) -> Iterator[io.BufferedWriter]:
    with bundles.trying_to("write", path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as log:
            yield log


def _events(text: bytes) -> list[bytes]:
    return [event + EVENT_END for event in text.split(EVENT_END)[:-1]]


@functools.cache
def _logged(path: str) -> Counter[bytes]:
    """How often each event is in the log. It is read once, however many jobs share it."""
    with open(path, "rb") as log:
        return Counter(_events(log.read()))


def _append_missing(path: str, events: list[bytes]) -> None:
    """Append the events that the log lacks, since a job may be fetched more than once."""
    with _appending_to(path) as log:
        logged = _logged(path)
        seen = Counter[bytes]()
        for event in events:
            seen[event] += 1
            if seen[event] > logged[event]:
                logged[event] += 1
                log.write(event)
