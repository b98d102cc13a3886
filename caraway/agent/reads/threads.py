"""Threads for reads. A hung file system keeps each one that touches it, so a user gets only a few."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

THREADS_PER_USER = 8
MOST_THREADS = 1024  # one is started only when all the others are busy

_threads = ThreadPoolExecutor(MOST_THREADS, "read")  # of their own, so that reads delay no job
_turns = WeakValueDictionary[str, asyncio.Semaphore]()  # by user


async def in_thread(user: str, work: Callable[[], T]) -> T:
    loop = asyncio.get_running_loop()
    turns = _turns.setdefault(user, asyncio.Semaphore(THREADS_PER_USER))

    def end_turn(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(turns.release)

    await turns.acquire()
    future = _threads.submit(work)
    future.add_done_callback(end_turn)  # not when the reader gives up, since the thread is still held then
    return await asyncio.wrap_future(future)
