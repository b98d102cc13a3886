"""When an interactive run counts as abandoned."""

import asyncio
from contextlib import suppress
from unittest.mock import AsyncMock, Mock

import pytest

from caraway.agent.runs import interactive
from caraway.protocol.interactive import Interactive


@pytest.mark.parametrize("state", [{}, {"suspended": True}, {"outcome": Mock()}, {"is_computing": True}])
def test_only_an_idle_run_that_can_be_entered_is_abandoned(monkeypatch, state):
    usual = {"started_at": 1.0, "suspended": False, "outcome": None, "stop_reason": None, "was_used": False}
    usual["is_computing"] = False
    stop = Mock()
    monkeypatch.setattr(interactive, "steady_time", iter([0, 100]).__next__)
    monkeypatch.setattr(asyncio, "sleep", AsyncMock(side_effect=[None, asyncio.CancelledError]))
    plan = Interactive(use_seconds=1, abandon_seconds=10)
    with suppress(asyncio.CancelledError):
        asyncio.run(interactive.watch(Mock(**usual | state), plan, Mock(connected=True), lambda: 0, stop))
    assert stop.called == (not state)
