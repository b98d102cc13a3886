"""How async code reaches the database. Reads and writes have their own threads: neither stalls the other."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar, TypeVarTuple

from django import db

from caraway.errors import CarawayError

T = TypeVar("T")
Item = TypeVar("Item")
Arguments = TypeVarTuple("Arguments")

LARGEST_BATCH = 100

_readers = ThreadPoolExecutor(3, "reader")
_writers = ThreadPoolExecutor(4, "writer")
_entries = ThreadPoolExecutor(2, "entry")


def _call(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    try:
        return function(*arguments)
    except db.Error:
        db.close_old_connections()  # the database may have restarted
        raise


async def in_reader_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call a function that only reads, on behalf of a page or a waiting client."""
    return await asyncio.wrap_future(_readers.submit(lambda: _call(function, *arguments)))


async def in_writer_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call a function that may write, or one that jobs wait for and that must not queue behind pages."""
    return await asyncio.wrap_future(_writers.submit(lambda: _call(function, *arguments)))


async def in_entry_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call a function that lets a user into a job. It waits behind no page, and no report waits behind it."""
    return await asyncio.wrap_future(_entries.submit(lambda: _call(function, *arguments)))


class Batcher(Generic[Item, T]):
    """Joins concurrent calls, each with one item, into one call of `function` with a list of them.

    A batch holds the items that arrived during the last call and the `pause` after it. `function` returns
    for each item a result, or an error that is raised for that item's caller alone.
    """

    def __init__(
        self, function: Callable[[list[Item]], list[T | CarawayError]], pause: Callable[[], float] = lambda: 0
    ) -> None:
        self._function = function
        self._pause = pause
        self._thread = ThreadPoolExecutor(1, function.__name__)  # so it never queues behind other work
        self._waiting: list[tuple[Item, asyncio.Future[T | Exception]]] = []
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> T:
        future = asyncio.Future[T | Exception]()
        self._waiting.append((item, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run_batches())
        answer = await future
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _run_batches(self) -> None:
        while batch := self._waiting[:LARGEST_BATCH]:
            del self._waiting[:LARGEST_BATCH]
            answers = await self._answers([item for item, _ in batch])
            for (_, future), answer in zip(batch, answers, strict=True):
                if not future.cancelled():
                    future.set_result(answer)
            await asyncio.sleep(0 if len(batch) == LARGEST_BATCH else self._pause())

    async def _answers(self, items: list[Item]) -> Sequence[T | Exception]:
        try:
            return await asyncio.wrap_future(self._thread.submit(_call, self._function, items))
        except Exception as error:
            if len(items) == 1 or isinstance(error, db.OperationalError):
                return [error] * len(items)
        # One bad item must not fail the others, so each is tried alone
        answers: list[T | Exception] = []
        for item in items:
            answers += await self._answers([item])
        return answers
