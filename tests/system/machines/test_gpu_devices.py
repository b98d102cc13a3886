"""A job can open only its own GPUs. /dev/zero and /dev/full, under other names, stand in for them."""

import os
import stat

import pytest

from caraway.agent.hardware.gpu_access import GpuAccess
from caraway.agent.hardware.gpus import Device
from caraway.protocol import MachineSettings
from tests.support.terminals import Terminal

OPENS = """
for n in 0 1; do (exec 3< $WORK/dev/nvidia$n) 2>/dev/null && echo -n "$n "; done
echo $CUDA_VISIBLE_DEVICES
"""


@pytest.fixture
def gpus(machine):
    """As on many hosts, their indexes differ from the numbers of their nodes."""
    (machine.work / "dev").mkdir()
    for minor, device in enumerate([os.makedev(1, 5), os.makedev(1, 7)]):
        os.mknod(machine.work / f"dev/nvidia{minor}", stat.S_IFCHR | 0o644, device)
    found = [
        Device(f"GPU-{it}", f"GPU-{it}", at, None, None, None, minor=1 - at) for at, it in enumerate("ab")
    ]
    machine.agent.runs.preparer.gpu_access = GpuAccess(found, machine.work)


def test_each_run_can_open_just_its_own_whatever_its_cgroup_served_before(machine, gpus):
    assert machine.agent.supervisor.devices_error == ""
    for given, expected in [
        ([], ""),
        (["GPU-a"], "1 GPU-a"),
        (["1"], "0 GPU-b"),
        (["GPU-a", "GPU-b"], "0 1"),
        ([], ""),
    ]:
        assert machine.run(OPENS, account="nobody", gpus=given).strip() == expected
    assert machine.run(OPENS).strip() == ""  # as root
    machine.order(settings=MachineSettings(hides_gpus=False))
    assert machine.run(OPENS).strip() == "0 1"


def test_a_command_that_enters_a_job_has_its_uid_cgroup_limits_mounts_and_gpus(machine, gpus):
    script = f"id; pwd; cat /proc/self/cgroup /proc/self/oom_score_adj; ls /tmp /dev/shm; ulimit -s{OPENS}"
    program = f"touch /tmp/own /dev/shm/too; {script}exec sleep 60"
    job = machine.start(program, account=None, gpus=["GPU-a"], stack_bytes=3 << 20)
    machine.until(lambda: job.output.endswith("\n1 GPU-a\n"))
    assert "\nown\n" in job.output
    assert Terminal(machine, job, script).result() == job.output
