"""An agent's reads of a run that it never had, and on a hung file system."""

import asyncio
import threading
from types import SimpleNamespace

from msgspec import msgpack

from caraway.agent.reads import serving, threads
from caraway.protocol.reads import Chunk, Read


async def first_chunk(runs, request):
    sent = asyncio.Queue()
    await serving.send_file(runs, request, SimpleNamespace(write=sent.put))
    return msgpack.decode(sent.get_nowait(), type=Chunk)


def test_a_file_of_a_run_that_is_unknown_or_not_started_does_not_pass_for_empty():
    runs = SimpleNamespace(live={2: SimpleNamespace(started_at=None)}, seen={2: None, 3: None})
    unknown, preparing, ended = (
        asyncio.run(first_chunk(runs, Read(run=run, path="a", is_confined=True))) for run in (1, 2, 3)
    )
    assert "not running" in unknown.error
    assert "not started" in preparing.error
    assert ended.has_run_ended


def test_one_users_hung_reads_take_few_threads_and_delay_nobody_else(monkeypatch):
    recovered = threading.Event()
    hung = []

    def read_range(runs, run, request, offset, length):
        if request.account == "alice":
            hung.append(request)
            recovered.wait(30)
        return b"text", 4

    monkeypatch.setattr(serving, "_read_range", read_range)

    async def read(account):
        async with asyncio.timeout(20):
            return await first_chunk(SimpleNamespace(live={}), Read(account=account, path="/a"))

    async def check():
        for _ in range(3):  # a reader that gives up and asks again gets no more
            abandoned = [asyncio.create_task(read("alice")) for _ in range(40)]
            assert (await read("bob")).data == b"text"
            while len(hung) < threads.THREADS_PER_USER:
                await asyncio.sleep(0.01)
            for task in abandoned:
                task.cancel()
        assert len(hung) == threads.THREADS_PER_USER
        recovered.set()
        assert (await read("alice")).data == b"text"

    try:
        asyncio.run(check())
    finally:
        recovered.set()
