"""Answering a Read or a Look."""

import asyncio
import os
from functools import partial

from msgspec import msgpack

from caraway.agent.accounts import Account
from caraway.agent.failures import RunFailure
from caraway.agent.reads import folders, listings, process_list
from caraway.agent.reads.threads import in_thread
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.manager import Runs
from caraway.clock import steady_time
from caraway.errors import Conflict, NotFound
from caraway.protocol import reads
from caraway.protocol.multiplexing import Stream
from caraway.protocol.reads import CHUNK_BYTES, Chunk
from caraway.transfer import reader
from caraway.transfer.bundles import FileError, printable, trying_to

# Between two checks of a followed file. The longer it has been quiet, the longer the pause
SHORTEST_PAUSE = 0.01
LONGEST_PAUSE = 0.25


def _user_of(runs: Runs, request: reads.Read | reads.Look) -> str:
    if run := runs.live.get(getattr(request, "run", 0)):
        return run.spec.account or run.spec.owner
    return getattr(request, "account", None) or ""


async def send_file(runs: Runs, request: reads.Read, stream: Stream) -> None:
    if request.follows:
        await _follow(runs, request, stream)
        return
    offset = request.offset
    left = request.length
    while True:
        chunk = await _read(runs, request, offset, CHUNK_BYTES if left is None else min(left, CHUNK_BYTES))
        await stream.write(msgpack.encode(chunk))
        rest = chunk.size - chunk.offset
        left = (rest if left is None else min(left, rest)) - len(chunk.data)
        if not (left and chunk.data):
            return
        offset = chunk.offset + len(chunk.data)


async def _follow(runs: Runs, request: reads.Read, stream: Stream) -> None:
    offset = request.offset
    last_error = None
    changed_at = steady_time()
    while True:
        chunk = await _read(runs, request, offset, CHUNK_BYTES)
        has_shrunk = chunk.size < offset and not (chunk.error or chunk.has_run_ended)
        if has_shrunk:
            offset = 0
            last_error = None
            continue
        if chunk.data or chunk.has_run_ended or chunk.error != last_error:
            await stream.write(msgpack.encode(chunk))
            changed_at = steady_time()
        if chunk.has_run_ended:
            return
        last_error = chunk.error
        if not chunk.error:
            offset = chunk.offset + len(chunk.data)
        if not chunk.data or offset >= chunk.size:  # a file may hold less than its size, as in /sys
            await asyncio.sleep(min(SHORTEST_PAUSE + (steady_time() - changed_at) / 10, LONGEST_PAUSE))


async def _read(runs: Runs, request: reads.Read, offset: int, length: int) -> Chunk:
    run = runs.live.get(request.run)
    if request.run and run is None:
        if request.run in runs.seen or request.follows:
            return Chunk(has_run_ended=True)
        return Chunk(error="the job is not running on its machine")
    if run and run.started_at is None:
        return Chunk(error="the job has not started yet" if request.is_confined else "")
    read = partial(_read_range, runs, run, request, offset, length)
    try:
        data, size = await in_thread(_user_of(runs, request), read)
    except (FileError, RunFailure) as error:
        if run and run.stopped.is_set():  # its folder has been taken from its account
            return Chunk(has_run_ended=True)
        return Chunk(error=printable(str(error)))
    return Chunk(reader.start_of(offset, size), size, data)


def _read_range(
    runs: Runs, run: Run | None, request: reads.Read, offset: int, length: int
) -> tuple[bytes, int]:
    if run and request.is_confined:
        with _account_of(run).acting(), trying_to("read", request.path):
            return folders.read_range(run.directory, request.path, offset, length)
    if run:
        account = _account_of(run)
        path = run.streams.get(request.stream) or os.path.join(run.directory, request.path)
    else:
        account = runs.accounts.find(request.account)
        path = request.path
    with account.acting(), trying_to("read", path):
        return reader.read_range(path, offset, length)


def _account_of(run: Run) -> Account:
    assert run.account  # it has started
    return run.account


async def send_answer(runs: Runs, request: reads.Look, stream: Stream) -> None:
    await stream.write(await in_thread(_user_of(runs, request), lambda: msgpack.encode(_look(runs, request))))


def _look(runs: Runs, request: reads.Look) -> object:
    match request:
        case reads.ListFiles():
            return listings.named(runs.accounts.find(request.account), request.paths)
        case reads.ListChanged():
            return listings.changed(runs.accounts.find(request.account), request)
        case reads.FindFiles():
            return listings.existing(runs.accounts.find(request.account), request)
    run = runs.live.get(request.run)
    if run is None or run.started_at is None:
        raise Conflict("The job is not running.")
    if isinstance(request, reads.ListProcesses):
        return process_list.of_run(request.run, runs.supervisor.connection.pid)
    try:
        with _account_of(run).acting():
            return folders.listing(run.directory, request.path)
    except OSError as error:
        raise NotFound(f"Cannot list {request.path or 'its folder'}: {error.strerror}.") from None
