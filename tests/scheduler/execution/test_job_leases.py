"""job_lease_duration: the ad, the server and the supervisor agree on each job's lease."""

import asyncio

import pytest

from caraway.clock import steady_time
from caraway.protocol import Ending, Started
from scheduler.execution import leases
from scheduler.models import State
from scheduler.negotiation.cycle import run_cycle
from tests.support.agent_reports import let_time_pass
from tests.support.fake_pool import SLEEPER
from tests.support.real_agent import RealAgent


def start(grid, *own_leases, started=True):
    agent = grid.join()
    for seconds in own_leases:
        grid.submit(f"{SLEEPER}job_lease_duration = {seconds}\nqueue")
    run_cycle()
    specs = agent.listen().start
    if started:
        agent.report(*(Started(run=spec.id) for spec in specs))
    return specs


def running_after(grid, seconds, jobs=1):
    let_time_pass(seconds, heard=True)
    leases.expire()
    return [grid.job(f"{cluster + 1}.0").state == State.RUNNING for cluster in range(jobs)]


@pytest.mark.parametrize(("setting", "seconds"), [("", 1200), ("JOB_DEFAULT_LEASE_DURATION = 16", 16)])
def test_the_ad_gives_the_lease_that_the_pool_keeps(grid, setting, seconds):
    grid.configure(setting)
    (spec,) = start(grid, "")
    assert grid.value("1.0", "JobLeaseDuration") == spec.lease_seconds == seconds
    assert running_after(grid, seconds - 5) == [True]
    assert running_after(grid, 6) == [False]


def test_each_job_is_given_up_when_its_own_lease_ends(grid):
    start(grid, 60, 0, "2 * 3600")
    assert running_after(grid, 50, 3) == [True, True, True]
    assert running_after(grid, 20, 3) == [False, True, True]
    assert running_after(grid, 1200, 3) == [False, False, True]
    assert running_after(grid, 6000, 3) == [False, False, False]


def test_a_long_lease_carries_a_job_through_the_loss_of_its_machine(grid):
    start(grid, 7200)
    running_after(grid, 3600)
    grid.agents["node1"].connect()
    assert running_after(grid, 7000) == [True]


def test_a_short_lease_counts_only_once_the_run_has_started(grid):
    start(grid, 60, started=False)
    assert running_after(grid, 1100) == [True]
    assert running_after(grid, 200) == [False]


def test_the_servers_downtime_does_not_count_against_a_jobs_lease(grid):
    start(grid, 60)
    let_time_pass(5000, heard=False)
    leases.pulse()
    assert running_after(grid, 0) == [True]


def test_the_supervisor_ends_each_job_with_its_own_lease(tmp_path):
    async def endings():
        with RealAgent(tmp_path) as agent:
            runs = [
                asyncio.create_task(
                    agent.run("/bin/sh", "-c", f"until test -e {gate}; do sleep 0.1; done", **own)
                )
                for own in ({"lease_seconds": 60}, {}, {"lease_seconds": 7200})
            ]
            while len(agent.supervisor.watches) < len(runs):
                await asyncio.sleep(0.01)
            agent.supervisor.renew(steady_time() - 100, 1200)
            await runs[0]
            assert not runs[1].done()
            agent.supervisor.renew(steady_time() - 1300, 1200)
            await runs[1]
            gate.touch()
            return [(await run).ending for run in runs]

    gate = tmp_path / "gate"
    assert asyncio.run(endings()) == [Ending.LOST, Ending.LOST, Ending.EXITED]
