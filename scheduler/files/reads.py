"""Reading a user's files through an agent, on a stream. Nothing is stored, and no thread waits."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import TypeVar

import msgspec
from msgspec import msgpack

from caraway.errors import CarawayError
from caraway.protocol.multiplexing import StreamBroken, TooManyStreams
from caraway.protocol.reads import Chunk, Listing, Look, Read
from scheduler import waits
from scheduler.files import agent_requests
from scheduler.files.agent_requests import MachineAway
from scheduler.models import Machine, User
from scheduler.streams import opening

T = TypeVar("T")

MOST_LASTING_READS = 1024  # for one owner, machine and web process. Each `caraway run` has two

_lasting = Counter[tuple[int, int]]()
_decode_chunk = msgpack.Decoder(Chunk).decode


@asynccontextmanager
async def _answered_by(machine: Machine) -> AsyncIterator[asyncio.Timeout]:
    """Raise MachineAway for whatever keeps the block from a good answer in time."""
    if not machine.connected:
        raise MachineAway(f"The machine {machine.name} is not connected.")
    seconds = agent_requests.ANSWER_SECONDS
    try:
        async with asyncio.timeout(seconds) as limit:
            yield limit
    except TimeoutError:
        raise MachineAway(f"The machine {machine.name} did not answer in {seconds} seconds.") from None
    except (StreamBroken, TooManyStreams, msgspec.DecodeError) as error:
        raise MachineAway(f"The machine {machine.name} cannot be reached: {error}") from None


async def chunks(machine: Machine, request: Read) -> AsyncGenerator[Chunk, None]:
    """At least one. The agent sends only a little ahead of what is taken. Raises MachineAway."""
    async with (
        _answered_by(machine) as limit,
        opening.open_stream(machine.id, request, agent_requests.ANSWER_SECONDS) as stream,
    ):
        message = await stream.read()
        limit.reschedule(None)
        if not message:
            raise StreamBroken("It closed the stream.")
        while message:
            yield _decode_chunk(message)
            message = await stream.read()


@contextmanager
def counted(machine: Machine, owner_id: int) -> Iterator[None]:
    """For a read that may last, so that one user's cannot take all of a machine's streams."""
    key = machine.id, owner_id
    if _lasting[key] >= MOST_LASTING_READS:
        raise MachineAway(
            f"{MOST_LASTING_READS:,} of its owner's files are open on {machine.name}, which is the limit."
        )
    _lasting[key] += 1
    try:
        yield
    finally:
        _lasting[key] -= 1
        if not _lasting[key]:
            del _lasting[key]


def whole(machine: Machine, request: Read, as_of: object = None) -> Chunk:
    """A short range, in one piece. A view that is called anew reads again if it gives another `as_of`."""

    async def gather() -> Chunk:
        async with aclosing(chunks(machine, request)) as arriving:
            first, *others = [chunk async for chunk in arriving]
        first.data += b"".join(chunk.data for chunk in others)
        return first

    return waits.finish(waits.on_loop(gather), (machine.id, repr(request), as_of))


def looking(machine: Machine, request: Look, answer: type[T]) -> waits.Steps[T]:
    async def ask() -> T:
        async with _answered_by(machine):
            return msgpack.decode(await opening.ask(machine.id, request), type=answer)

    return waits.on_loop(ask)


def look(machine: Machine, request: Look, answer: type[T]) -> T:
    """Raises MachineAway, or the agent's refusal. Never call this in a transaction."""
    return waits.finish(looking(machine, request, answer), (machine.id, repr(request)))


def listing(machine: Machine, owner: User, request: Listing) -> waits.Steps[dict[str, int] | None]:
    """Sizes by path, as the owner's account sees them. None if the agent will not act for that account."""
    request = msgspec.structs.replace(request, account=owner.unix_account or None)
    try:
        return (yield from looking(machine, request, dict[str, int]))
    except MachineAway:
        raise
    except CarawayError:
        return None


def sizes(machine: Machine, owner: User, request: Listing) -> dict[str, int]:
    return waits.finish(listing(machine, owner, request), (machine.id, repr(request))) or {}
