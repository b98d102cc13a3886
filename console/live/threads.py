"""How async code reaches the database. Reads and writes have their own threads: neither stalls the other."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar, TypeVarTuple

from django import db

T = TypeVar("T")
Item = TypeVar("Item")
Arguments = TypeVarTuple("Arguments")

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
    """Gives `function` at once all the items that came while it was busy, or in the pause that follows."""

    def __init__(self, function: Callable[[list[Item]], list[T]], pause: Callable[[], float]) -> None:
        self._function, self._pause = function, pause
        self._waiting: list[tuple[Item, asyncio.Future[T]]] = []
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> T:
        self._waiting.append((item, answer := asyncio.Future[T]()))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._serve())
        return await asyncio.shield(answer)  # a caller that leaves must not spoil the others' batch

    async def _serve(self) -> None:
        while batch := self._waiting:
            self._waiting = []
            try:
                results = await changing(self._function, [item for item, _ in batch])
            except Exception as error:
                for _, answer in batch:
                    answer.set_exception(error)
            else:
                for (_, answer), result in zip(batch, results, strict=True):
                    answer.set_result(result)
            await asyncio.sleep(self._pause())
