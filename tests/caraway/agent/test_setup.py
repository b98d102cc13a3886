"""Set-up programs: run under the supervisor for a run, with a time limit, and stopped with it."""

import asyncio
import os

import pytest

from caraway.agent.failures import RunFailure
from caraway.agent.files.transfer_client import GivenUp
from caraway.agent.runs.live_run import Run
from caraway.protocol import RunSpec
from tests.support.real_agent import RealAgent


def execute(folder, command, stop_when=None, **options):
    async def main():
        with RealAgent(folder) as agent:
            run = Run(RunSpec(id=1, job="1.0"), folder=str(folder))
            run.account = agent.accounts.find(agent.accounts.rules.own)
            setup = agent.runs.preparer.setup(run)
            task = asyncio.create_task(asyncio.to_thread(setup.execute, command, **options))
            async with asyncio.timeout(90):
                while stop_when and not task.done():
                    if stop_when():
                        run.stopped.set()
                    await asyncio.sleep(0.01)
                return await task

    return asyncio.run(main())


def test_a_program_gives_its_status_its_output_and_the_end_of_its_log(tmp_path):
    script = "cat; seq 100000 >&2; exit 3"
    result = execute(tmp_path, ["sh", "-c", script], stdin=b"secret", capture_output=True, seconds=90)
    assert (result.status, result.output) == (3, b"secret")
    assert result.log_end.endswith("99999 | 100000")
    assert len(result.log_end) < 2000


def test_a_program_that_passes_its_time_limit_is_killed(tmp_path):
    assert execute(tmp_path, ["sleep", "600"], seconds=0).status is None


def test_a_program_and_its_children_end_with_the_run(tmp_path):
    script = "setsid sleep 600 & echo $! > draft; mv draft pid; wait"
    with pytest.raises(GivenUp):
        execute(tmp_path, ["sh", "-c", script], stop_when=(tmp_path / "pid").exists, seconds=600)
    assert not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}")


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(RunFailure, match="no-such-tool"):
        execute(tmp_path, ["no-such-tool"], seconds=90)
