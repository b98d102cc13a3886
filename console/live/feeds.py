"""One feed renders a page for all the sockets that show it, within a budget that all feeds share."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager

from console.live.pages import LivePage
from console.live.threads import reading
from scheduler import signals

log = logging.getLogger(__name__)

Render = Callable[[], list[str] | None]

PAUSE = 0.15  # seconds between two renderings of a page, at the least
SHARE = 0.1  # of the time, that pushes may take while the pool is busy
BURST = 1.0  # seconds of rendering that a quiet spell saves up
DEAREST = 0.3  # seconds that one rendering is charged, at the most


class Budget:
    """Rendering competes with the scheduler for the processor, so it takes turns and is rationed."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(2)  # so that one slow page does not stop the rest
        self._saved, self._counted_at = BURST, time.monotonic()

    def _balance(self) -> float:
        now = time.monotonic()
        self._saved, self._counted_at = min(self._saved + (now - self._counted_at) * SHARE, BURST), now
        return self._saved

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._turns:
            await asyncio.sleep(max(-self._balance() / SHARE, 0))
            began = time.monotonic()
            try:
                yield
            finally:  # a slow page pays for the rest with its own longer pause
                self._saved = self._balance() - min(time.monotonic() - began, DEAREST)


class Feed:
    def __init__(self, page: LivePage, render: Render) -> None:
        self.parts: list[str] | None = []
        self.failed = False
        self.viewers: set[asyncio.Event] = set()
        self.task = asyncio.create_task(self._run(page, render))

    async def _run(self, page: LivePage, render: Render) -> None:
        async with signals.listening(*page.topics) as changed:
            while not self.failed:
                async with _budget.turn():
                    changed.clear()
                    began = time.monotonic()
                    await self._refresh(render)
                    took = time.monotonic() - began
                await asyncio.sleep(max(PAUSE, took * 4))
                await signals.next_look(changed, max(page.every, took * 50))

    async def _refresh(self, render: Render) -> None:
        try:
            self.parts = await reading(render)
        except Exception:
            log.exception("Could not render a live page")
            self.failed = True
        for viewer in self.viewers:
            viewer.set()


_budget = Budget()
_feeds: dict[Hashable, Feed] = {}


@contextmanager
def watching(key: Hashable, page: LivePage, render: Render) -> Iterator[tuple[Feed, asyncio.Event]]:
    """The feed with that key, started if need be, and an event that is set when it has been rendered."""
    if key not in _feeds or _feeds[key].failed:
        _feeds[key] = Feed(page, render)
    feed, rendered = _feeds[key], asyncio.Event()
    feed.viewers.add(rendered)
    try:
        yield feed, rendered
    finally:
        feed.viewers.discard(rendered)
        if not feed.viewers:
            feed.task.cancel()
            if _feeds.get(key) is feed:
                del _feeds[key]
