"""Cores and processes are shared by what each run was given, and its processor time is measured."""

import os
import sys

import pytest

from caraway.resources import Resources
from tests.support.real_machine import cgroup_of

WAITING = "echo $$; exec sleep 100"
SPINNERS = """
import os, sys, time
count, cores = map(int, sys.argv[1:])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
gate, opener = os.pipe()
for _ in range(count):
    if not os.fork():
        os.close(opener)
        os.read(gate, 1)
        end = time.monotonic() + 60
        while time.monotonic() < end:
            pass
        os._exit(0)
os.close(opener)
print(os.getpid(), flush=True)
os.wait()
"""
# Nobody waits for the child, so only a cgroup has its time
UNWAITED_CHILD = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
reader, writer = os.pipe()
if not os.fork():
    while time.process_time() < 0.3:
        pass
    os._exit(0)
os.close(writer)
os.read(reader, 1)
print(os.getpid(), time.process_time())
"""
FORK_LOOP = "for each in $(seq 100); do sleep 100 & echo started; done"


def cpu_of(pid):
    """The seconds that a process's cgroup has had."""
    cgroup = cgroup_of(pid, "cpuacct")
    if (cgroup / "cpuacct.usage").exists():
        return int((cgroup / "cpuacct.usage").read_text()) / 1e9
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def test_a_core_is_shared_by_what_jobs_asked_for_and_not_by_their_threads(machine):
    # Both are on one core, so that other work on the host changes no proportion
    modest = machine.start([sys.executable, "-ISc", SPINNERS, 1, 1], Resources(cpus=3)).lines()[0]
    greedy = machine.start([sys.executable, "-ISc", SPINNERS, 64, 1], Resources(cpus=1)).lines()[0]
    modest_before, greedy_before = cpu_of(modest), cpu_of(greedy)
    machine.until(lambda: cpu_of(greedy) - greedy_before > 0.4)
    proportion = (cpu_of(modest) - modest_before) / (cpu_of(greedy) - greedy_before)
    assert 1.5 < proportion < 6  # by threads, it would be 1 to 64


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="It needs a second core, which the guest lacks")
@pytest.mark.parametrize("kernel", ["host"])
def test_a_job_may_use_idle_cores_and_gives_way_until_it_is_no_longer_ahead(machine):
    job = machine.start([sys.executable, "-ISc", SPINNERS, 8, 2])
    cgroup = cgroup_of(job.lines()[0], "cpu")
    name, usual = ("cpu.shares", 1024) if (cgroup / "cpu.shares").exists() else ("cpu.weight", 100)
    (cgroup.parent / name).write_text(str(20 * usual))  # other tests must leave it idle cores
    machine.until(lambda: int((cgroup / name).read_text()) < usual / 10)
    machine.order(suspend=[job.id])
    machine.until(lambda: int((cgroup / name).read_text()) > usual / 10)


def test_processor_time_counts_every_process_and_none_of_an_earlier_run(machine):
    job = machine.start([sys.executable, "-ISc", UNWAITED_CHILD])
    usage = job.wait().usage
    own_seconds = float(job.output.split()[1])
    assert 0.3 <= usage.user_cpu + usage.system_cpu - own_seconds < 0.55

    usage = machine.start("true").wait().usage
    assert 0 < usage.user_cpu + usage.system_cpu < 0.25


def test_a_job_that_reaches_its_limit_on_processes_is_told_so_and_the_next_is_not(machine):
    job = machine.start(FORK_LOOP, Resources(cpus=1, max_processes=12))
    assert job.wait().usage.process_limit_reached == 12
    assert 8 < job.output.count("started") < 12

    ended = machine.start("sleep 100 & sleep 100 &", Resources(cpus=1, max_processes=12)).wait()
    assert (ended.exit_code, ended.usage.process_limit_reached) == (0, 0)


def test_by_default_a_job_and_all_jobs_together_have_fewer_processes_than_the_host(machine):
    pid = machine.start(WAITING, Resources(cpus=1, share_of_cpus=0.5)).lines()[0]
    cgroup = cgroup_of(pid, "pids")
    of_job, of_all = (int((each / "pids.max").read_text()) for each in (cgroup, cgroup.parent))
    with open("/proc/sys/kernel/pid_max") as file:
        assert 256 <= of_job <= min(2048, of_all / 2) < of_all < int(file.read())


@pytest.mark.parametrize("kernel", ["host"])  # the guest has one core
def test_pinned_jobs_get_cores_of_their_own_and_others_may_use_all(machine):
    def start(resources):
        job = machine.start(WAITING, resources)
        return job, os.sched_getaffinity(int(job.lines()[0]))

    cores = sorted(os.sched_getaffinity(0))
    one_core = Resources(cpus=1, is_pinned=True)
    (first, first_cores), (_, second_cores) = start(one_core), start(one_core)
    assert (first_cores, second_cores) == ({cores[0]}, {cores[1 % len(cores)]})
    machine.order(kill=[first.id])
    first.wait()
    assert start(one_core)[1] == first_cores
    assert start(Resources(cpus=1))[1] == set(cores)
    assert start(Resources(cpus=len(cores) + 1, is_pinned=True))[1] == set(cores)
