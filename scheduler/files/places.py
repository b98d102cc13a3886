"""Reading a job's stream or file from the place where it is: a run, an access point, or the spool."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Hashable, Iterator
from contextlib import aclosing
from dataclasses import dataclass

from msgspec.structs import replace

from caraway.errors import Conflict
from caraway.protocol.reads import CHUNK_BYTES, Chunk, Read
from caraway.transfer import reader
from scheduler.files import reads
from scheduler.models import Machine


@dataclass(frozen=True)
class Piece:
    """A range of bytes from a stream or a file."""

    data: bytes = b""
    offset: int = 0
    size: int = 0
    """The size of the whole stream or file, so far."""
    note: str = ""
    """Why there is nothing to read."""
    run: int = 0
    """The run that wrote the stream. 0 if none did, or if each run adds to it."""

    @property
    def end(self) -> int:
        return self.offset + len(self.data)


@dataclass(frozen=True)
class Place:
    """Where to read. Two that are equal hold the same bytes, unless a run is still writing them."""

    machine: Machine | None = None
    request: Read | None = None
    """What to ask of that machine's agent."""
    owner_id: int = 0
    spool_path: str = ""
    note: str = ""
    """Why there is nothing to read, if there is neither of those or the spool lacks the file."""
    run: int = 0
    has_started: bool = True
    afterwards: Place | None = None
    """Where to read instead, if the agent says that the run has ended."""
    as_of: Hashable = None

    @property
    def is_live(self) -> bool:
        return bool(self.request and self.request.run)


@dataclass(frozen=True)
class Download:
    first: Piece
    size: int
    content: Iterator[bytes] | AsyncIterator[bytes]


def read(place: Place, offset: int, length: int) -> Piece:
    """A range that is short enough to hold in memory. A negative offset counts from the end."""
    return _read(place, offset, length)[0]


def _read(place: Place, offset: int, length: int) -> tuple[Piece, Place]:
    if not (place.machine and place.request):
        return _read_spool(place, offset, length), place
    chunk = reads.whole(place.machine, replace(place.request, offset=offset, length=length), place.as_of)
    if chunk.has_run_ended and place.afterwards:
        return _read(place.afterwards, offset, length)
    return _piece(place, chunk), place


def download(place: Place, offset: int = 0, length: int | None = None) -> Download:
    """A range of any length, in constant memory. Its content raises if the file then turns out shorter."""
    first, place = _read(place, offset, CHUNK_BYTES if length is None else min(length, CHUNK_BYTES))
    size = min(first.size - first.offset, first.size if length is None else length)
    if len(first.data) >= size or not first.data:
        return Download(first, len(first.data), iter([first.data]))
    rest = _rest_from_machine if place.machine else _rest_from_spool
    return Download(first, size, rest(place, first, first.offset + size))


def _rest_from_spool(place: Place, piece: Piece, end: int) -> Iterator[bytes]:
    while piece.data:
        yield piece.data
        piece = _read_spool(place, piece.end, min(end - piece.end, 4 * CHUNK_BYTES))


async def _rest_from_machine(place: Place, first: Piece, end: int) -> AsyncIterator[bytes]:
    yield first.data
    offset = first.end
    async with aclosing(pieces(place, offset, end - offset)) as rest:
        async for piece in rest:
            if piece.offset == offset:
                offset = piece.end
                yield piece.data
    if offset < end:
        raise Conflict("The file was cut short while it was read.")


def pieces(
    place: Place, offset: int, length: int | None = None, follows: bool = False
) -> AsyncGenerator[Piece, None]:
    """A range, or all that there is. With `follows`, also what a run goes on to write, until it ends."""
    if not (place.machine and place.request):
        return _spool_pieces(place, offset, length)
    request = replace(place.request, offset=offset, length=length, follows=follows and place.is_live)
    return _machine_pieces(place, place.machine, request)


async def _spool_pieces(place: Place, offset: int, length: int | None) -> AsyncGenerator[Piece, None]:
    while True:
        most = CHUNK_BYTES if length is None else min(length, CHUNK_BYTES)
        piece = await asyncio.to_thread(_read_spool, place, offset, most)
        yield piece
        offset = piece.end
        length = length and length - len(piece.data)
        if not piece.data or offset >= piece.size:
            return


async def _machine_pieces(place: Place, machine: Machine, request: Read) -> AsyncGenerator[Piece, None]:
    offset = request.offset
    length = request.length
    has_run_ended = False
    with reads.counted(machine, place.owner_id):
        async with aclosing(reads.chunks(machine, request)) as chunks:
            async for chunk in chunks:
                if has_run_ended := chunk.has_run_ended:
                    break
                yield _piece(place, chunk)
                offset = chunk.offset + len(chunk.data)
                length = length and length - len(chunk.data)
    if has_run_ended and place.afterwards and not request.follows:
        async with aclosing(pieces(place.afterwards, offset, length)) as rest:
            async for piece in rest:
                yield piece


def _read_spool(place: Place, offset: int, length: int) -> Piece:
    try:
        data, size = reader.read_range(place.spool_path, offset, length)
    except FileNotFoundError:  # as it is for an empty path
        return Piece(note=place.note, run=place.run)
    return Piece(data, reader.start_of(offset, size), size, run=place.run)


def _piece(place: Place, chunk: Chunk) -> Piece:
    error = "the run has ended" if chunk.has_run_ended else chunk.error
    note = error and f"{error[0].upper()}{error[1:]}."
    return Piece(chunk.data, chunk.offset, chunk.size, note, place.run)
