"""Stopping a real pool or agent gives each job its own time to save its work."""

import os
import signal

import pytest

from benchmarks.pools import running, until
from tests.support.commands import IDLE, archived, lines_of, read, submit

pytestmark = pytest.mark.once("it is about how the agent and its jobs take signals")

# It saves its work only when the test lets it
SAVES_SLOWLY = """
trap 'touch signalled; until test -e gate; do sleep 0.1; done; touch saved; exit 1' TERM
echo $$ >> pids
while true; do sleep 0.1; done
"""
STUBBORN = "trap '' TERM; echo $$ > stubborn; while true; do sleep 0.1; done"
ON_SECOND = 'requirements = TARGET.Machine == "second"'


@pytest.fixture(scope="module")
def pool(kind, blank_home):
    with running(kind, "NUM_CPUS = 4", blank_home) as own:
        yield own
        own.check()


def is_alive(pid_file):
    return os.path.exists(f"/proc/{lines_of(pid_file)[0]}")


def test_an_agent_gives_each_job_its_time_and_takes_no_more(pool, work):
    domain = pool.rows("condor_status", "-af", "FileSystemDomain")[0]
    agent = pool.add_agent("second", file_system_domain=domain)
    slow = submit(pool, work, SAVES_SLOWLY, ON_SECOND, "job_max_vacate_time = 300")
    submit(pool, work, STUBBORN, ON_SECOND, "job_max_vacate_time = 4")
    until(lambda: lines_of(work / "pids") and lines_of(work / "stubborn"))

    os.kill(agent.pid, signal.SIGHUP)
    until(lambda: f"job {slow}.0 to stop (up to 300 s)" in agent.output())
    os.kill(agent.pid, signal.SIGHUP)  # as a closing terminal does
    later = submit(pool, work, "true", ON_SECOND)
    until(lambda: not is_alive(work / "stubborn"))
    assert agent.alive and is_alive(work / "pids")

    (work / "gate").touch()
    until(lambda: not agent.alive)
    assert (work / "saved").exists()
    assert read(pool, slow, "JobStatus") == [IDLE]
    assert read(pool, later, "NumJobMatches") == ["undefined"]


def test_ctrl_c_waits_for_jobs_until_it_is_pressed_again(pool, work):
    cluster = submit(pool, work, f"test -e pids && exit; {SAVES_SLOWLY}")
    until(lambda: lines_of(work / "pids"))

    os.kill(pool.pid, signal.SIGINT)
    until(lambda: f"job {cluster}.0 to stop (up to 600 s)" in pool.server.output())
    assert is_alive(work / "pids")
    os.kill(pool.pid, signal.SIGINT)
    until(lambda: not pool.server.alive)
    assert not is_alive(work / "pids")

    pool.start()
    assert archived(pool, cluster, "NumJobStarts") == ["2"]
