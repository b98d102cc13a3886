"""Feeding a job, through a pipe, the standard input of `caraway run`, which the server sends on a stream.

The supervisor keeps the pipe open while there is no agent. The bytes pass through a file in memory that it
also keeps, so the kernel counts them in that file's position, and the next agent goes on from the very byte.
"""

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from websockets.asyncio.client import ClientConnection

from caraway import protocol
from caraway.agent.supervisor.client import Launch
from caraway.protocol.multiplexing import Stream
from caraway.protocol.reads import END_OF_INPUT, MORE_INPUT, InputWanted

ASK_AGAIN_SECONDS = 1.0


def make_pipe(launch: Launch) -> None:
    """Put a pipe in place of the launch's standard input. `Inputs.add` takes its kept descriptors."""
    try:
        with launch.account.acting():  # so that the job may open it again as /dev/stdin
            reading, writing = os.pipe()
        _, stdin, *_ = launch.descriptors
        os.dup2(reading, stdin, inheritable=False)
        os.close(reading)
        launch.kept_descriptors.append(writing)
        launch.kept_descriptors.append(os.memfd_create("stdin"))
    except OSError:
        launch.close()
        raise


@dataclass
class _Feed:
    descriptors: list[int]  # the pipe, and the file in memory
    on_end: Callable[[], object]
    task: asyncio.Task[object] | None = None  # the one that serves its stream


class Inputs:
    """The runs that have yet to get all of their input. Call its methods on the event loop."""

    def __init__(self) -> None:
        self._feeds: dict[int, _Feed] = {}
        self._changed = asyncio.Event()

    def add(self, run: int, descriptors: list[int], on_end: Callable[[], object]) -> None:
        self._feeds[run] = _Feed(descriptors, on_end)
        self._changed.set()

    def remove(self, run: int) -> None:
        if feed := self._feeds.pop(run, None):
            if feed.task:
                feed.task.cancel()
            for descriptor in feed.descriptors:
                os.close(descriptor)

    async def ask_for_streams(self, socket: ClientConnection) -> None:
        """Runs for as long as one connection lasts."""
        while True:
            self._changed.clear()
            unfed = [run for run, feed in self._feeds.items() if not feed.task]
            for run in unfed:
                await socket.send(protocol.encode(InputWanted(run=run)))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ASK_AGAIN_SECONDS if unfed else None):
                    await self._changed.wait()

    async def serve(self, run: int, stream: Stream) -> None:
        """Copy the input into the pipe. Only its true end closes that."""
        feed = self._feeds.get(run)
        if feed is None or feed.task:
            return
        # Copies, so that `remove` cannot free a number that the event loop still watches
        pipe, buffer = map(os.dup, feed.descriptors)
        feed.task = asyncio.current_task()
        try:
            is_over = await _copy(stream, pipe, buffer)
        except BrokenPipeError:  # the job wants no more
            is_over = True
        finally:
            os.close(pipe)
            os.close(buffer)
            feed.task = None
            asyncio.get_running_loop().call_later(ASK_AGAIN_SECONDS, self._changed.set)
        if is_over:
            feed.on_end()
            self.remove(run)


async def _copy(stream: Stream, pipe: int, buffer: int) -> bool:
    """Returns whether the input has ended, and not just the stream."""
    await stream.write(b"%d" % os.lseek(buffer, 0, os.SEEK_CUR))
    while (message := await stream.read()).startswith(MORE_INPUT):
        await _write_all(pipe, buffer, message.removeprefix(MORE_INPUT))
    return message == END_OF_INPUT


async def _write_all(pipe: int, buffer: int, data: bytes) -> None:
    os.ftruncate(buffer, 0)
    offset = os.lseek(buffer, 0, os.SEEK_CUR)
    written = 0
    while written < len(data):
        written += os.pwrite(buffer, data[written:], offset + written)
    while written:
        try:
            written -= os.splice(buffer, pipe, written, flags=os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            await _until_writable(pipe)


async def _until_writable(pipe: int) -> None:
    loop = asyncio.get_running_loop()
    has_room = asyncio.Event()
    loop.add_writer(pipe, has_room.set)
    try:
        await has_room.wait()
    finally:
        loop.remove_writer(pipe)
