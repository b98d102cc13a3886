"""The agent's side of a run's end, in moments too short to meet in a real pool."""

import asyncio
from itertools import chain, repeat
from unittest.mock import MagicMock

import pytest

from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.manager import Runs
from caraway.protocol import Destination, Ending, Orders, Route, Transfer
from tests.support.real_agent import RealAgent


@pytest.mark.parametrize("sent_to_the_supervisor", [True, False])
def test_a_run_has_its_grace_from_when_its_process_may_exist(sent_to_the_supervisor):
    async def is_cut_off():
        supervisor = MagicMock(watches={1: None} if sent_to_the_supervisor else {})
        runs = Runs(supervisor, *(MagicMock() for _ in range(4)))
        run = runs.live[1] = Run(MagicMock(id=1, soft_signal=15, grace_seconds=600))
        runs.obey(Orders(stop=[1]))
        await asyncio.sleep(0.001)  # timers fire in order, so one with no delay has by now
        return run.stopped.is_set()

    assert asyncio.run(is_cut_off()) != sent_to_the_supervisor


@pytest.mark.parametrize("saved_streams", [[], ["stdout"]], ids=["outputs", "and streams to append to"])
def test_a_finished_run_sends_its_files_again_if_they_overtook_the_agents_hello(tmp_path, saved_streams):
    """After a cut that outlasted the lease, the server refuses them until the Hello has reopened the run."""

    async def run():
        with RealAgent(tmp_path) as agent:
            agent.runs.transfer_client.call.side_effect = chain([GivenUp], repeat(None))
            return await agent.run("/bin/echo", output="out", transfer=transfer)

    destination = Destination(folder="/", streams={"stdout": "out"})
    transfer = Transfer(
        route=Route.RELAYED, inputs=[], outputs=[], destination=destination, saved_streams=saved_streams
    )
    assert asyncio.run(run()).ending is Ending.EXITED
