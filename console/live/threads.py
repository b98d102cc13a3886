"""How async code reaches the database. Reads and writes have their own threads: neither stalls the other."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from django import db

T = TypeVar("T")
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
