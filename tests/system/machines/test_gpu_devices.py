"""A job can open only its own GPUs. /dev/zero and /dev/full, under other names, stand in for them."""

import os
import stat

import pytest

from caraway.agent.hardware.gpu_access import GpuAccess
from caraway.agent.hardware.gpus import Device
from caraway.protocol import MachineSettings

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
