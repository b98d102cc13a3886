"""What a real process is given and what is measured of it: limits, streams, memory and its scratch folder."""

import asyncio
import contextlib
import os
import resource
import shutil
import subprocess
import sys
import time

import pytest

from caraway.agent.failures import RunFailure
from caraway.agent.home import Home
from caraway.agent.scratch import ScratchSpace
from caraway.agent.supervisor import launch, memory, processes
from caraway.protocol import RunSpec
from tests.support.fake_pool import SLEEPER
from tests.support.real_agent import RealAgent

MB = 1024  # in KiB
# Eight workers share what their parent made, and each then makes `own` megabytes.
FORKING = """
import os, sys, time
shared = b"x" * (60 << 20)
for _ in range(8):
    if not os.fork():
        own = b"y" * (int(sys.argv[1]) << 20)
        print(flush=True)
        while not os.path.exists(sys.argv[2]):
            time.sleep(0.05)
        os._exit(0)
for _ in range(8):
    os.wait()
"""


def run(folder, *command, **fields):
    async def main():
        with RealAgent(folder) as agent:
            return await agent.run(*command, **fields)

    return asyncio.run(main())


@pytest.mark.skipif(
    {resource.getrlimit(kind)[1] for kind in (resource.RLIMIT_STACK, resource.RLIMIT_CORE)} != {-1},
    reason="this shell has hard limits",
)
@pytest.mark.parametrize(
    ("lines", "stack", "core"),
    [
        ("", "unlimited", "0"),
        ("stack_size = 0\ncoresize = -1", "unlimited", "unlimited"),
        ("stack_size = RequestMemory * 100000\ncoresize = 5000000", "12800000", "5000000"),
    ],
)
def test_a_job_has_htcondors_stack_and_core_limits(grid, tmp_path, lines, stack, core):
    agent = grid.join()
    assert grid.submit(f"{SLEEPER}{lines}\nqueue").warnings == []
    grid.negotiate()
    (spec,) = agent.runs.values()
    limits = {"stack_bytes": spec.stack_bytes, "core_bytes": spec.core_bytes}
    run(tmp_path, "/bin/grep", "-E", "stack|core", "/proc/self/limits", output=f"{tmp_path}/out", **limits)
    assert [line[26:].split()[0] for line in (tmp_path / "out").read_text().splitlines()] == [stack, core]


def test_a_stack_that_the_machine_cannot_give_is_refused(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (1000, 1000))
    with pytest.raises(RunFailure, match=r"stack_size is 2,000 bytes.* hard limit of 1,000"):
        launch.limits_of(RunSpec(id=1, job="1.0", stack_bytes=2000))


@pytest.mark.parametrize(("own_mb", "least_mb", "most_mb"), [(0, 60, 110), (15, 180, 230)])
def test_pages_that_workers_share_count_once(tmp_path, own_mb, least_mb, most_mb):
    async def main():
        with RealAgent(tmp_path) as agent:
            ready, gate, reports = tmp_path / "ready", tmp_path / "gate", agent.runs.outbox.progressed
            arguments = ("-S", "-c", FORKING, str(own_mb), str(gate))
            job = asyncio.create_task(agent.run(sys.executable, *arguments, output=str(ready)))
            while not job.done() and not (
                reports.called
                and reports.call_args[0][1].peak_memory_kb >= least_mb * MB
                and ready.read_text() == "\n" * 8
            ):
                await asyncio.sleep(0.05)
            gate.touch()
            return await job

    assert least_mb * MB <= asyncio.run(main()).usage.peak_memory_kb < most_mb * MB


def test_workers_that_end_while_they_are_measured_count_no_page_twice(monkeypatch):
    living = {1, 2, 3}

    def share_and_end(pid):
        share = 300 // len(living)
        living.difference_update({pid} - {1})
        return share

    monkeypatch.setattr(processes, "proportional_kb", share_and_end)
    monkeypatch.setattr(processes, "resident_kb", lambda pid: 300 * (pid in living))
    gauge = memory.MemoryGauge(contextlib.nullcontext)
    gauge.sample(dict.fromkeys(sorted(living), 300), now=1)
    assert (living, gauge.peak_kb) == ({1}, 300)


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="systemd is not installed")
def test_systemd_tmpfiles_ages_nothing_out_of_an_agents_folders(tmp_path):
    aged = tmp_path / "aged"
    home = Home(aged / "home")
    home.lock()
    space = ScratchSpace(home.path, aged)
    own = [f"{space.root}/run_1/data/input", f"{space.root}/input_0", f"{home.path}/connection.json"]
    for path in (*own, f"{aged}/other/file"):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "w").close()
        os.utime(path, (time.time() - 40 * 86400,) * 2)
    rule = f"d {aged} - - - mM:30d"
    subprocess.run(["systemd-tmpfiles", "--clean", "-"], input=rule, text=True, check=True)
    assert not os.path.exists(f"{aged}/other/file")
    assert [path for path in own if not os.path.exists(path)] == []
    space.close()
