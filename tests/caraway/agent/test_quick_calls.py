"""Blocking calls that share a thread until one of them hangs."""

import asyncio
import threading
from functools import partial

import pytest

from caraway.agent.runs import quick_calls
from caraway.agent.runs.quick_calls import QuickCalls


async def in_time(steps):
    async with asyncio.timeout(30):
        await steps


def test_quick_calls_share_a_thread_and_each_has_its_own_outcome(monkeypatch):
    monkeypatch.setattr(quick_calls, "PATIENCE_SECONDS", 60)

    async def steps():
        calls = QuickCalls()
        threads = await asyncio.gather(*(calls.run(threading.get_ident) for _ in range(20)))
        assert len(set(threads) - {threading.get_ident()}) == 1
        failing = asyncio.create_task(calls.run(partial(int, "x")))
        assert await asyncio.gather(*(calls.run(partial(int, text)) for text in "123")) == [1, 2, 3]
        with pytest.raises(ValueError, match="invalid literal"):
            await failing

    asyncio.run(in_time(steps()))


def test_calls_that_hang_hold_up_none_before_or_after_them():
    answer = threading.Event()

    async def steps():
        calls = QuickCalls()
        hang = partial(answer.wait, 60)
        before, *hung, behind = (asyncio.create_task(calls.run(call)) for call in (int, hang, hang, str))
        try:
            assert (await before, await behind, await calls.run(list)) == (0, "", [])
            assert not any(task.done() for task in hung)
        finally:
            answer.set()
        assert await asyncio.gather(*hung) == [True, True]
        assert await calls.run(dict) == {}

    asyncio.run(in_time(steps()))
