"""The agent's side of stopping a run, in a moment too short to meet with a real keeper."""

import asyncio
from unittest.mock import MagicMock

import pytest

from scheduler.agent.runs import Run, Runs
from scheduler.protocol import Orders


@pytest.mark.parametrize("sent_to_the_keeper", [True, False])
def test_a_run_has_its_grace_from_when_its_process_may_exist(sent_to_the_keeper):
    async def is_cut_off():
        keeper = MagicMock(watches={1: None} if sent_to_the_keeper else {})
        runs = Runs(keeper, *(MagicMock() for _ in range(4)))
        run = runs.live[1] = Run(MagicMock(id=1, soft_signal=15, grace_seconds=600))
        runs.obey(Orders(stop=[1]))
        await asyncio.sleep(0.001)  # timers fire in order, so one with no delay has by now
        return run.stopped.is_set()

    assert asyncio.run(is_cut_off()) != sent_to_the_keeper
