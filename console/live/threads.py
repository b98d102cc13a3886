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

_readers = ThreadPoolExecutor(3, "reading")
_writers = ThreadPoolExecutor(4, "changing")


def _call(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    try:
        return function(*arguments)
    except db.Error:
        db.close_old_connections()  # the database may have restarted
        raise


async def reading(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    return await asyncio.wrap_future(_readers.submit(lambda: _call(function, *arguments)))


async def changing(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For anything that may write, and for what jobs wait on."""
    return await asyncio.wrap_future(_writers.submit(lambda: _call(function, *arguments)))


class Gatherer(Generic[Item, T]):
    """Gives `function` at once the items that came while it was busy, or in the pause that follows.

    It answers each with a result, or with an error that is raised for that caller alone.
    """

    def __init__(
        self, function: Callable[[list[Item]], list[T | CarawayError]], pause: Callable[[], float] = lambda: 0
    ) -> None:
        self._function, self._pause = function, pause
        self._thread = ThreadPoolExecutor(1, function.__name__)  # so it never queues behind other work
        self._waiting: list[tuple[Item, asyncio.Future[T | Exception]]] = []
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> T:
        self._waiting.append((item, future := asyncio.Future[T | Exception]()))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._serve())
        if isinstance(answer := await future, Exception):
            raise answer
        return answer

    async def _serve(self) -> None:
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
        return [(await self._answers([item]))[0] for item in items]  # one item must not spoil the others
