"""Each run's memory is kept from the others, and measured without the page cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from caraway.agent.hardware.detection import detect_hardware
from caraway.agent.supervisor import host_memory
from caraway.protocol import Ending, MachineSettings
from caraway.resources import Resources
from tests.support.real_machine import RealMachine, cgroup_of

MB = 1024  # in KiB
GATE = 'for _ in $(seq 900); do [ -e "$WORK/gate" ] && break; sleep 0.1; done'
# It leaves itself 3 MB of its 40, and then reads a larger file over and over
THRASHING = """
import mmap, os, time
with open("file", "w+b", buffering=0) as file:
    for _ in range(20):
        file.write(bytes(1 << 20))
    os.fsync(file.fileno())
    mapped = mmap.mmap(file.fileno(), 0)
mapped.madvise(mmap.MADV_RANDOM)
own_kb = int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
taken = b"x" * ((37 << 10) - own_kb << 10)
end = time.monotonic() + 60
while time.monotonic() < end:
    mapped[::4096]
"""


def holding(megabytes):
    """A command that takes so much memory, says so, and keeps it until the gate opens."""
    wait = 'for (1..900) { last if -e "$ENV{WORK}/gate"; select undef, undef, undef, 0.1 }'
    return f"perl -e '$| = 1; vec($x, {megabytes} << 20, 8) = 1; print qq(has it\\n); {wait}'"


def offer(machine, megabytes, is_hard=False):
    machine.order(settings=MachineSettings(offered_memory_mb=megabytes, memory_limit_is_hard=is_hard))


def start(machine, script, megabytes):
    return machine.start(script, Resources(cpus=1, memory_mb=megabytes))


def finish(machine, *jobs):
    """Open the gate, and check that these jobs were unharmed."""
    (machine.work / "gate").touch()
    results = [job.wait() for job in jobs]
    assert [(each.ending, each.exit_code) for each in results] == [(Ending.EXITED, 0)] * len(jobs)
    return results


@pytest.fixture
def shared_file():
    path = Path(f"/dev/shm/caraway-test-{os.getpid()}")
    yield path
    path.unlink(missing_ok=True)


def test_a_hog_gets_the_spare_memory_and_none_of_a_larger_neighbours(machine):
    offer(machine, 150)
    neighbour = start(machine, holding(70), 90)
    neighbour.lines()
    ended = start(machine, holding(200), 20).wait()
    assert (ended.ending, ended.failure) == (Ending.OUT_OF_MEMORY, None)
    assert 60 * MB <= ended.usage.peak_memory_kb < 90 * MB
    finish(machine, neighbour)


def test_a_loan_lasts_until_the_memory_is_given_out_and_the_largest_goes_first(machine):
    offer(machine, 200)
    small, large = (start(machine, holding(size), 10) for size in (20, 60))
    assert small.lines() == large.lines() == ["has it"]
    newcomer = start(machine, GATE, 150)
    assert large.wait().ending == Ending.OUT_OF_MEMORY
    borrowed, _ = finish(machine, small, newcomer)
    assert 20 * MB <= borrowed.usage.peak_memory_kb < 30 * MB


def test_memory_that_a_job_gives_up_can_be_borrowed(machine):
    offer(machine, 120)
    first = start(machine, "echo; exec sleep 100", 100)
    second = start(machine, f"echo $$; {GATE}; {holding(60)}", 20)
    folder = cgroup_of(second.lines()[0], "memory")
    (limit,) = (path for path in (folder / "memory.max", folder / "memory.limit_in_bytes") if path.exists())
    machine.until(lambda: limit.read_text() == f"{20 << 20}\n")
    machine.order(kill=[first.id])
    machine.until(lambda: limit.read_text() == f"{120 << 20}\n")
    finish(machine, second)


@pytest.mark.parametrize("afterwards", ["exit 0", "exec sleep 100"])
def test_the_hard_limit_is_the_kernels_and_a_killed_child_counts(machine, afterwards):
    offer(machine, 1000, is_hard=True)
    job = start(machine, f"{GATE}; {holding(100)}; {afterwards}", 30)
    (machine.work / "gate").touch()
    ended = job.wait()
    assert ended.ending == Ending.OUT_OF_MEMORY
    assert 30 * MB <= ended.usage.peak_memory_kb < 35 * MB
    assert machine.run("echo next", Resources(cpus=1, memory_mb=30)) == "next\n"


def test_the_page_cache_is_not_usage_and_shared_memory_is(machine, shared_file):
    offer(machine, 1000, is_hard=True)
    ended = start(machine, "head -c 80M /dev/zero > file; cat file > /dev/null", 30).wait()
    assert (ended.ending, ended.exit_code) == (Ending.EXITED, 0)
    assert ended.usage.peak_memory_kb < 10 * MB
    ended = start(machine, f"head -c 80M /dev/zero > {shared_file}; sleep 100", 30).wait()
    assert ended.ending == Ending.OUT_OF_MEMORY


def test_a_job_that_thrashes_just_beneath_its_limit_has_reached_it(machine):
    offer(machine, 40)
    ended = start(machine, [sys.executable, "-ISc", THRASHING], 40).wait()
    assert (ended.ending, ended.usage.peak_memory_kb) == (Ending.OUT_OF_MEMORY, 40 * MB)


def test_a_peak_is_the_runs_own_however_short_and_whatever_ran_before(machine, shared_file):
    (machine.work / "gate").touch()
    for script, least_mb, most_mb in [
        (holding(50), 50, 60),
        ("true", 0, 4),
        (f"head -c 21M /dev/zero > {shared_file}", 20, 25),  # once `head` has gone, the file is all
        ("true", 0, 4),
        (holding(30), 30, 40),
    ]:
        assert least_mb * MB < start(machine, script, 100).wait().usage.peak_memory_kb <= most_mb * MB, script


@pytest.mark.parametrize("kernel", ["guest"])
def test_swap_does_not_defeat_the_limit(machine, tmp_path):
    swap = tmp_path / "swap"
    script = 'fallocate -l 128M "$0"; chmod 600 "$0"; mkswap "$0"; swapon "$0"'
    subprocess.run(["sh", "-ec", script, swap], check=True)
    try:
        offer(machine, 30)
        assert start(machine, holding(60), 30).wait().ending == Ending.OUT_OF_MEMORY
    finally:
        subprocess.run(["swapoff", swap], check=True)


def test_without_cgroups_a_hog_is_found_by_sampling(reachable_folder, monkeypatch):
    monkeypatch.setenv("CARAWAY_CGROUPS", "0")
    with RealMachine(reachable_folder) as machine:
        offer(machine, 150)
        neighbour, hog = start(machine, holding(70), 90), start(machine, holding(100), 20)
        ended = hog.wait()
        assert ended.ending == Ending.OUT_OF_MEMORY and ended.usage.peak_memory_kb > 60 * MB
        finish(machine, neighbour)


@pytest.fixture
def small_host():
    """This process, and so any agent that it starts, in a cgroup of v1 that has 400 MB."""
    own = cgroup_of("self", "memory")
    if not (own / "memory.limit_in_bytes").exists():
        pytest.skip("on v2, this process could not move beneath its own cgroup and keep its controllers")
    folder = own / f"small-host-{os.getpid()}"
    folder.mkdir()
    (folder / "memory.limit_in_bytes").write_text("400M")
    (folder / "cgroup.procs").write_text("0")
    yield
    (own / "cgroup.procs").write_text("0")
    folder.rmdir()


def test_a_machine_that_offers_more_than_it_has_loses_only_its_hogs(small_host, reachable_folder):
    assert host_memory.total_kb() == 400 * MB
    with RealMachine(reachable_folder) as machine:
        offer(machine, 64000)
        neighbour = start(machine, holding(120), 150)
        neighbour.lines()
        hogs = [start(machine, holding(500), 20) for _ in range(2)]
        hogs.append(start(machine, f"for _ in $(seq 20); do {holding(20)} & done; wait", 20))
        assert [hog.wait().ending for hog in hogs] == [Ending.OUT_OF_MEMORY] * 3
        finish(machine, neighbour)


def test_jobs_can_use_all_that_a_machine_offers_at_once(small_host, reachable_folder):
    hardware = detect_hardware(str(reachable_folder))
    offered = hardware.memory_mb - hardware.reserved_memory_mb
    with RealMachine(reachable_folder) as machine:
        offer(machine, offered)
        jobs = [start(machine, holding(offered // 2 - 8), offered // 2) for _ in range(2)]
        assert [job.lines() for job in jobs] == [["has it"]] * 2
        finish(machine, *jobs)


def test_a_set_up_program_may_borrow_under_a_hard_limit_and_its_job_asks_for_more(reachable_folder):
    def prepare(run, machine_name):
        run.account, run.folder = agent.accounts.find(agent.accounts.rules.own), str(machine.work)
        setup = agent.runs.preparer.setup(run)
        for size in (50, 150):
            statuses.append(setup.execute(["perl", "-e", f"vec($x, {size} << 20, 8) = 1"], seconds=90).status)

    statuses = []
    with RealMachine(reachable_folder) as machine:
        agent = machine.agent
        agent.runs.preparer.prepare = prepare
        offer(machine, 100, is_hard=True)
        ended = start(machine, "true", 20).wait()
    assert (statuses, ended.ending, ended.duration) == ([0], Ending.OUT_OF_MEMORY, None)
    assert ended.usage.peak_memory_kb >= 100 * MB
