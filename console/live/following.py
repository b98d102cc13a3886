"""Following a job's streams and files as they grow, from run to run, and to where they are delivered."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass

from console.live.requests import LONGEST_REST_SECONDS, REST_FACTOR
from console.live.threads import in_reader_thread
from scheduler import signals, waits
from scheduler.files import places
from scheduler.files.places import Piece, Place

KEEP_ALIVE_SECONDS = 5


@dataclass
class Cursor:
    """How far one stream or file has been read. A negative offset counts from the end."""

    offset: int = 0
    run: int = 0


@dataclass(frozen=True)
class Whereabouts:
    """What the database says of a followed job."""

    places: Mapping[str, Place]
    state: str
    is_final: bool
    """Whether to stop, once what is in those places has been read."""


Locate = Callable[[], Whereabouts]
"""It is called every few seconds, on a thread, and raises if the reader has lost their right to read."""
News = tuple[str, Piece] | Whereabouts | None
"""A piece and its name; at the very end, the last Whereabouts; or None after a silence."""


async def follow(locate: Locate, cursors: Mapping[str, Cursor]) -> AsyncGenerator[News, None]:
    """A stream that has started again goes on from offset 0. Raises MachineAway, and what `locate` raises."""
    follower = _Follower(locate, cursors)
    task = asyncio.create_task(follower.run())
    try:
        news: News | Exception = None
        while not isinstance(news, Whereabouts):
            news = None
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    news = await follower.news.get()
            if isinstance(news, Exception):
                raise news
            yield news
    finally:
        task.cancel()


class _Follower:
    """Keeps one task for each name, which copies from its present place."""

    def __init__(self, locate: Locate, cursors: Mapping[str, Cursor]) -> None:
        self.news = asyncio.Queue[News | Exception](1)  # so a slow reader slows the copying
        self._locate = locate
        self._cursors = cursors
        self._copies: dict[str, tuple[Place, asyncio.Task[None]]] = {}
        self._interruptions = waits.Waiter(only_announcements=True)

    async def run(self) -> None:
        try:
            await self.news.put(await self._until_final())
        except Exception as error:
            await self.news.put(error)
        finally:
            for _, task in self._copies.values():
                task.cancel()

    async def _until_final(self) -> Whereabouts:
        with waits.Waiter(signals.JOBS) as jobs, self._interruptions:
            self._interruptions.listen(signals.TOKENS)
            self._interruptions.listen(signals.SESSIONS)
            while True:
                jobs.clear()
                began = time.monotonic()
                found = await in_reader_thread(self._locate)
                rest = min(REST_FACTOR * (time.monotonic() - began), LONGEST_REST_SECONDS)
                self._copy_from(found)
                tasks = [task for _, task in self._copies.values()]
                if found.is_final:
                    await asyncio.gather(*tasks)
                    return found
                if all(task.done() for task in tasks):
                    await jobs.pause(waits.POLL_SECONDS)
                    await asyncio.sleep(began + rest - time.monotonic())
                else:  # an agent says when its run ends, so the changes of other jobs need not be heard of
                    await self._interruptions.pause(waits.POLL_SECONDS)

    def _copy_from(self, found: Whereabouts) -> None:
        for name, place in found.places.items():
            if name in self._copies:
                earlier, task = self._copies[name]
                if earlier == place and not found.is_final:
                    continue
                task.cancel()
            task = asyncio.create_task(self._copy(name, place, not found.is_final))
            task.add_done_callback(lambda _: self._interruptions.wake())
            self._copies[name] = place, task

    async def _copy(self, name: str, place: Place, follows: bool) -> None:
        if not place.has_started:
            return
        cursor = self._cursors[name]
        if place.run and cursor.run and place.run != cursor.run:
            cursor.offset = 0
        cursor.run = place.run or cursor.run
        try:
            while await self._copy_unless_shrunk(name, place, follows):
                cursor.offset = 0
        except Exception as error:
            await self.news.put(error)

    async def _copy_unless_shrunk(self, name: str, place: Place, follows: bool) -> bool:
        """Returns whether it has: it has gone back to a checkpoint, or was lost with its run."""
        cursor = self._cursors[name]
        async with aclosing(places.pieces(place, cursor.offset, follows=follows)) as pieces:
            async for piece in pieces:
                if not piece.note and piece.size < cursor.offset:
                    return True
                await self.news.put((name, piece))
                if not piece.note:
                    cursor.offset = piece.end
        return False
