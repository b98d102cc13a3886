"""Keeping watch on everyone who is inside a job. One task checks all of a process's entries together."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from django.contrib.auth.signals import user_logged_out
from django.dispatch import receiver

from caraway.errors import CarawayError
from caraway.protocol.multiplexing import StreamBroken, TooManyStreams
from console.common.error_statuses import DATABASE_AWAY
from console.live.threads import in_reader_thread
from scheduler import signals, waits
from scheduler.operations.entry import Entry, RunEnded, lapses

log = logging.getLogger(__name__)

MOST_STREAMS_PER_USER = 256  # in one web process
CHECK_SECONDS = 2.0
REST_SECONDS = 0.1  # before each check, however often they are woken
LAST_OUTPUT_SECONDS = 2.0  # for what a job wrote as it ended, which may be behind the report of its end
UNCHECKED_SECONDS = 60.0  # for which entries outlast the database


class _Visit:
    def __init__(self, entry: Entry, timeout: asyncio.Timeout) -> None:
        self.entry = entry
        self.cause: CarawayError | None = None
        self._timeout = timeout

    def end(self, cause: CarawayError) -> None:
        if self.cause is None:
            self.cause = cause
            delay = LAST_OUTPUT_SECONDS if isinstance(cause, RunEnded) else 0
            self._timeout.reschedule(asyncio.get_running_loop().time() + delay)


_visits: set[_Visit] = set()
_counts = Counter[int]()  # by user
_watcher: asyncio.Task[None] | None = None


@asynccontextmanager
async def watching(entry: Entry) -> AsyncIterator[None]:
    """Interrupt the block, and raise the cause, once the entry has lapsed. It counts as one of the user's."""
    global _watcher
    user_id = entry.credential.user_id
    if _counts[user_id] >= MOST_STREAMS_PER_USER:
        raise TooManyStreams(
            f"You have {MOST_STREAMS_PER_USER} connections into jobs open, which is the limit. Close some."
        )
    timeout = asyncio.timeout(None)
    visit = _Visit(entry, timeout)
    _counts[user_id] += 1
    try:
        async with timeout:
            _visits.add(visit)
            if _watcher is None or _watcher.done():
                _watcher = asyncio.create_task(_watch())
            yield
    except TimeoutError:
        if visit.cause is None:
            raise
        raise visit.cause from None
    finally:
        _visits.discard(visit)
        _counts[user_id] -= 1


async def _watch() -> None:
    global _watcher
    checked_at = time.monotonic()
    with waits.Waiter(signals.TOKENS, signals.SESSIONS, signals.CONFIGURATION) as waiter:
        while _visits:
            await waiter.pause(CHECK_SECONDS)
            await asyncio.sleep(REST_SECONDS)
            entries = list({visit.entry for visit in _visits})
            try:
                async with asyncio.timeout(UNCHECKED_SECONDS):  # a database may hang, and not fail
                    causes = await in_reader_thread(lapses, entries)
                checked_at = time.monotonic()
            except Exception as error:  # this task must go on, or nobody would ever be put out
                log.warning("Cannot check who may stay inside jobs: %r", error)
                is_overdue = time.monotonic() - checked_at > UNCHECKED_SECONDS
                causes = dict.fromkeys(entries if is_overdue else (), StreamBroken(DATABASE_AWAY))
            for visit in _visits:
                if visit.entry in causes:
                    visit.end(causes[visit.entry])
        _watcher = None


@receiver(user_logged_out)
def _announce_sign_out(**_: Any) -> None:
    """Django sends this just before it deletes the session, which the watcher's rest allows for."""
    signals.announce(signals.SESSIONS)
