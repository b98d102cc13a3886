"""Copying between a stream and a socket, and running such copies side by side."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol

from caraway.errors import CarawayError
from caraway.protocol.multiplexing import LARGEST_PIECE


class Duplex(Protocol):
    """A Stream, or a command's socket to one."""

    async def read(self) -> bytes: ...
    async def write(self, data: bytes) -> None: ...
    async def write_eof(self) -> None: ...
    async def closed(self) -> None: ...


def first_cause(error: Exception) -> Exception:
    """The error itself, or the first of a TaskGroup's."""
    return first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


async def first_to_end(*work: Coroutine[Any, Any, object]) -> None:
    """Run these until one returns or raises, and cancel the rest. Of several, the earliest listed counts."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()


async def splice(
    stream: Duplex,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    on_input: Callable[[], None] = lambda: None,
) -> None:
    """Copy both ways until both have ended. Raises the stream's error, or the socket's OSError."""

    async def to_socket() -> None:
        is_taking = True
        while piece := await stream.read():
            on_input()
            try:
                if is_taking and not writer.is_closing():
                    writer.write(piece)
                    await writer.drain()
            except ConnectionError:  # what the peer sent before it closed is still to be passed on
                is_taking = False
            if sending.done() and writer.is_closing():
                return
        if not writer.is_closing():
            with suppress(OSError):
                writer.write_eof()
        await first_to_end(asyncio.wait([sending]), stream.closed())

    async def from_socket() -> None:
        with suppress(CarawayError):  # the stream's reader gets it too, after the data that came first
            while piece := await reader.read(LARGEST_PIECE):
                await stream.write(piece)
            await stream.write_eof()

    async def until_reset() -> None:
        await sending
        await asyncio.Future()

    sending = asyncio.create_task(from_socket())
    try:
        await first_to_end(until_reset(), to_socket())
    finally:
        sending.cancel()
