"""The watch on those who are inside jobs. tests/system/access has what makes an entry lapse."""

import asyncio
import threading
from contextlib import AsyncExitStack

import pytest
from django import db

from caraway.protocol.multiplexing import StreamBroken, TooManyStreams
from console.live import entries
from scheduler.operations.entry import Credential, Entry, Kind


def entry_of(user_id):
    return Entry(Credential(user_id), Kind.PORT, job_id=1, run_id=1, machine_id=1)


def test_a_user_has_only_so_many_streams_and_others_are_not_affected(monkeypatch):
    monkeypatch.setattr(entries, "lapses", lambda _: {})

    async def check():
        async with AsyncExitStack() as visits:
            for _ in range(entries.MOST_STREAMS_PER_USER):
                await visits.enter_async_context(entries.watching(entry_of(1)))
            with pytest.raises(TooManyStreams):
                await visits.enter_async_context(entries.watching(entry_of(1)))
            await visits.enter_async_context(entries.watching(entry_of(2)))
        async with entries.watching(entry_of(1)):
            pass

    asyncio.run(check())


def test_an_entry_outlasts_a_failed_check_but_not_a_database_that_stays_away(monkeypatch):
    checks = []

    def fail(_):
        checks.append(None)
        if len(checks) == 3:
            monkeypatch.setattr(entries, "UNCHECKED_SECONDS", 0)
        raise db.OperationalError("away")

    monkeypatch.setattr(entries, "lapses", fail)
    monkeypatch.setattr(entries, "CHECK_SECONDS", 0)
    monkeypatch.setattr(entries, "REST_SECONDS", 0.01)

    async def stay():
        async with entries.watching(entry_of(1)):
            await asyncio.sleep(60)

    with pytest.raises(StreamBroken, match="database"):
        asyncio.run(stay())
    assert len(checks) >= 3


def test_an_entry_does_not_outlast_a_database_that_hangs(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(entries, "lapses", lambda _: released.wait(30))
    for name in ("CHECK_SECONDS", "REST_SECONDS", "UNCHECKED_SECONDS"):
        monkeypatch.setattr(entries, name, 0.01)

    async def stay():
        async with entries.watching(entry_of(1)):
            await asyncio.sleep(5)

    try:
        with pytest.raises(StreamBroken, match="database"):
            asyncio.run(stay())
    finally:
        released.set()
