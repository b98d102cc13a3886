"""Each run has a cgroup, which holds all its processes and goes when it is of no more use."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from caraway.protocol import Blame, Ending
from caraway.resources import Resources
from tests.support.real_machine import RealMachine, cgroup_of

WAITING = "echo $$; exec sleep 100"
# It leaves its session, its parent and the mark by which processes are found with no cgroup
DAEMON = """
import os, resource, time
if os.fork():
    time.sleep(100)
os.setsid()
if os.fork():
    os._exit(0)
resource.setrlimit(10, (0, 0))
print(os.getpid(), flush=True)
for _ in range(5000):
    print("tick", flush=True)
    time.sleep(0.02)
"""
# Each process forks and exits, so the supervisor always has an orphan to reap, and no pid lasts
FORK_CHAINS = """
import os, time
end = time.monotonic() + 20
if os.fork():
    time.sleep(100)
for _ in range(5):
    os.fork()
print("started", flush=True)
while time.monotonic() < end:
    try:
        if os.fork():
            os._exit(0)
    except BlockingIOError:
        pass
print("outlived", flush=True)
"""
TICKING = "echo $$; for tick in $(seq 3000); do echo tick; sleep 0.02; done"


def start_daemon(machine):
    job = machine.start([sys.executable, "-ISc", DAEMON])
    return job, int(job.lines(2)[0])


def is_frozen(pid):
    cgroup = cgroup_of(pid, "freezer")
    if (cgroup / "freezer.state").exists():
        return (cgroup / "freezer.state").read_text() == "FROZEN\n"
    return "frozen 1" in (cgroup / "cgroup.events").read_text()


def supervisor_of(pid):
    return next(each for each in psutil.Process(int(pid)).parents() if each.ppid() == os.getpid())


def test_each_run_has_a_cgroup_beneath_the_agents(machine):
    pids = [machine.start(WAITING, account=None).lines()[0] for _ in range(2)]
    for controller in ("cpu", "memory", "pids"):
        first, second = (cgroup_of(pid, controller) for pid in pids)
        assert first != second
        assert first.parent == second.parent
        assert str(first.parent.parent) == str(cgroup_of("self", controller)).removesuffix("/caraway-agent")
    support = machine.agent.supervisor.cgroups
    assert support.version == (2 if (first / "cgroup.controllers").exists() else 1)
    assert {"cpu", "memory", "pids"} <= set(support.controllers)


def test_a_daemon_is_suspended_resumed_and_killed_with_its_job(machine):
    job, daemon = start_daemon(machine)
    machine.order(suspend=[job.id])
    machine.until(lambda: is_frozen(daemon))
    before = job.output
    os.kill(daemon, signal.SIGCONT)
    machine.start(TICKING).lines(5)
    assert job.output == before

    machine.order(resume=[job.id])
    machine.until(lambda: job.output != before)

    cgroup = cgroup_of(daemon, "pids")
    machine.order(suspend=[job.id])
    machine.until(lambda: is_frozen(daemon))
    machine.order(kill=[job.id])
    assert job.wait().ending is Ending.STOPPED
    assert not psutil.pid_exists(daemon)
    machine.until(lambda: not cgroup.exists())


def test_a_job_that_forks_without_pause_can_be_killed(machine):
    job = machine.start([sys.executable, "-ISc", FORK_CHAINS], Resources(cpus=1, max_processes=300))
    job.lines(32)
    machine.run("true")
    machine.order(kill=[job.id])
    assert job.wait().ending is Ending.STOPPED
    assert "outlived" not in job.output


def cgroups_of_run(machine, pid):
    """By controller. On v1, a job from which no device is closed stays in the agent's cgroup for devices."""
    controllers = [each for each in machine.agent.supervisor.cgroups.controllers if each != "devices"]
    found = {each: cgroup_of(pid, each) for each in controllers}
    assert all(path.name.startswith("run-") for path in found.values())
    return found


def test_a_job_that_is_moved_out_of_its_cgroup_is_still_suspended_and_ended(machine):
    job = machine.start(WAITING, grace_seconds=60)
    process = psutil.Process(int(job.lines()[0]))
    moves = {own: cgroup_of("self", each) for each, own in cgroups_of_run(machine, process.pid).items()}
    for own, agents in moves.items():
        (agents / "cgroup.procs").write_text(str(process.pid))
        own.rmdir()
    machine.order(suspend=[job.id])
    machine.until(lambda: process.status() == psutil.STATUS_STOPPED)
    machine.order(stop=[job.id])
    ended = job.wait()
    assert (ended.ending, ended.signal) == (Ending.STOPPED, signal.SIGTERM)


def test_no_cgroup_or_process_outlasts_its_supervisor(kernel, reachable_folder):
    with RealMachine(reachable_folder) as machine:
        job, daemon = start_daemon(machine)
        old_cgroup = cgroup_of(daemon, "pids")
        machine.order(suspend=[job.id])
        machine.until(lambda: is_frozen(daemon))
        supervisor_of(daemon).kill()
        assert job.wait().ending is Ending.LOST
        assert not psutil.pid_exists(daemon) or psutil.Process(daemon).status() == psutil.STATUS_ZOMBIE
        machine.until(lambda: not old_cgroup.exists() or not (old_cgroup / "cgroup.procs").read_text())

        pid = machine.start(WAITING).lines()[0]
        trees = [own.parent for own in cgroups_of_run(machine, pid).values()]
    assert not list(filter(Path.exists, trees))


def test_a_machine_whose_cgroups_are_taken_away_is_blamed_and_not_the_job(machine):
    job = machine.start(WAITING)
    pid = job.lines()[0]
    trees = {own.parent for own in cgroups_of_run(machine, pid).values()}
    machine.order(kill=[job.id])
    job.wait()

    def remove_empty_cgroups():
        for tree in trees:
            for folder in tree.glob("run-*"):
                folder.rmdir()

    machine.run("true")
    remove_empty_cgroups()
    machine.run("true")

    remove_empty_cgroups()
    for tree in trees:
        tree.rmdir()
    failure = machine.start("true").wait().failure
    assert failure.blame is Blame.MACHINE
    assert failure.reason.startswith("Cannot give a job a cgroup in '/sys/fs/cgroup")


@pytest.mark.parametrize("kernel", ["host"])
def test_without_cgroups_jobs_still_run_and_the_agent_says_why(kernel, reachable_folder, monkeypatch):
    monkeypatch.setenv("CARAWAY_CGROUPS", "0")
    with RealMachine(reachable_folder) as machine:
        assert machine.agent.supervisor.cgroups.error == "The agent was started with CARAWAY_CGROUPS=0"
        job = machine.start(WAITING)
        process = psutil.Process(int(job.lines()[0]))
        assert cgroup_of(process.pid, "pids") == cgroup_of("self", "pids")
        machine.order(suspend=[job.id])
        machine.until(lambda: process.status() == psutil.STATUS_STOPPED)
