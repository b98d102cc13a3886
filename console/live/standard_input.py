"""Sending the standard input of `caraway run` from the spool to the runs whose agent asks for it."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from django import db

from caraway.errors import CarawayError
from caraway.protocol.multiplexing import Stream
from caraway.protocol.reads import CHUNK_BYTES, END_OF_INPUT, MORE_INPUT, FeedInput
from console.live.threads import in_reader_thread
from scheduler import signals, waits
from scheduler.execution.run_files import open_run
from scheduler.files import standard_input
from scheduler.models import Job, Machine
from scheduler.streams.opening import open_stream


class InputFeeds:
    """Those of one agent's connection."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def begin(self, run: int) -> None:
        if run not in self._tasks:
            self._tasks[run] = asyncio.create_task(self._feed(run))
            self._tasks[run].add_done_callback(lambda _: self._tasks.pop(run))

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _feed(self, run: int) -> None:
        with suppress(CarawayError, db.Error):  # the agent asks again
            job = await in_reader_thread(lambda: open_run(self._machine, run).job)
            async with open_stream(self._machine.id, FeedInput(run=run)) as stream:
                if (offset := await stream.read()).isdigit():
                    await _send(job, int(offset), stream)
                    await stream.closed()


async def _send(job: Job, offset: int, stream: Stream) -> None:
    with waits.Waiter(signals.input_for(job.id)) as waiter:
        while not stream.is_closed:
            data, is_last = await in_reader_thread(standard_input.read, job, offset)
            offset += len(data)
            for start in range(0, len(data), CHUNK_BYTES):
                await stream.write(MORE_INPUT + data[start : start + CHUNK_BYTES])
            if is_last:
                await stream.write(END_OF_INPUT)
                return
            if not data:
                await waiter.pause(waits.POLL_SECONDS)
