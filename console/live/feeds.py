"""One feed renders a live page for all the sockets that show it, within a budget that all feeds share."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager

from console.live.pages import LivePage
from console.live.threads import in_reader_thread
from scheduler import waits

log = logging.getLogger(__name__)

Render = Callable[[], list[str] | None]

SHORTEST_REST_SECONDS = 0.15  # between two renderings of one page
# A page that is slow to render is rendered less often: these multiply the time that its last rendering took
REST_FACTOR = 4
POLL_FACTOR = 50

BUDGET_SHARE = 0.1  # of the time, which rendering may take while the pool is busy
MOST_SAVED_SECONDS = 1.0  # of rendering, which a quiet spell saves up
LARGEST_CHARGE_SECONDS = 0.3  # for one rendering: a slower page pays with its own longer rest


class Budget:
    """A token bucket for the time spent rendering, which competes with the scheduler for the processor."""

    def __init__(self) -> None:
        self._renderers = asyncio.Semaphore(2)  # two, so that one slow page does not stop the rest
        self._saved = MOST_SAVED_SECONDS
        self._counted_at = time.monotonic()

    def _balance(self) -> float:
        now = time.monotonic()
        earned = (now - self._counted_at) * BUDGET_SHARE
        self._saved = min(self._saved + earned, MOST_SAVED_SECONDS)
        self._counted_at = now
        return self._saved

    @asynccontextmanager
    async def spending(self) -> AsyncIterator[None]:
        """Wait until the budget is out of debt, and charge it for the time that the block takes."""
        async with self._renderers:
            debt = max(-self._balance(), 0)
            await asyncio.sleep(debt / BUDGET_SHARE)
            began = time.monotonic()
            try:
                yield
            finally:
                charge = min(time.monotonic() - began, LARGEST_CHARGE_SECONDS)
                self._saved = self._balance() - charge


class Feed:
    """Renders one page whenever its topics are announced, and then wakes its viewers."""

    def __init__(self, page: LivePage, render: Render) -> None:
        self.parts: list[str] | None = []
        """The latest rendering. None once the page's subject is gone."""
        self.failed = False
        self.viewers: set[waits.Waiter] = set()
        self.task = asyncio.create_task(self._run(page, render))

    async def _run(self, page: LivePage, render: Render) -> None:
        with waits.Waiter(*page.topics) as waiter:
            while not self.failed:
                async with _budget.spending():
                    waiter.clear()
                    began = time.monotonic()
                    await self._refresh(render)
                    took = time.monotonic() - began
                await asyncio.sleep(max(SHORTEST_REST_SECONDS, took * REST_FACTOR))
                await waiter.pause(max(page.every, took * POLL_FACTOR))

    async def _refresh(self, render: Render) -> None:
        try:
            self.parts = await in_reader_thread(render)
        except Exception:
            log.exception("Could not render a live page")
            self.failed = True
        for viewer in self.viewers:
            viewer.wake()


_budget = Budget()
_feeds: dict[Hashable, Feed] = {}


@contextmanager
def watching(key: Hashable, page: LivePage, render: Render, viewer: waits.Waiter) -> Iterator[Feed]:
    """Join the feed with that key, starting it if need be. It wakes `viewer` after each rendering."""
    if key not in _feeds or _feeds[key].failed:
        _feeds[key] = Feed(page, render)
    feed = _feeds[key]
    feed.viewers.add(viewer)
    try:
        yield feed
    finally:
        feed.viewers.discard(viewer)
        if not feed.viewers:
            feed.task.cancel()
            if _feeds.get(key) is feed:
                del _feeds[key]
