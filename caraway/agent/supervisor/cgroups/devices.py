"""Closing character devices to a cgroup. Each is given by its device number."""

import contextlib
import os

from caraway.agent.supervisor.cgroups import device_filter
from caraway.agent.supervisor.cgroups.cgroup import Cgroup
from caraway.agent.supervisor.cgroups.tree import CgroupTree
from caraway.agent.supervisor.spawning import MachineFault

_ANY_DEVICE = os.makedev(1, 7)  # /dev/full


def close(cgroup: Cgroup, devices: frozenset[int]) -> None:
    """Have the cgroup refuse these devices, in place of those that it refused to its last run."""
    before = cgroup.closed_devices
    if devices == before:
        return
    try:
        if cgroup.version == 2:
            device_filter.deny(cgroup.folders[0], devices)
        else:
            _change_rules(cgroup, before, devices)
    except OSError as error:
        reason = f"Cannot close other jobs' GPUs to a job: {error.strerror}"
        raise MachineFault(reason, error.errno or 0) from error
    cgroup.closed_devices = devices


def _change_rules(cgroup: Cgroup, before: frozenset[int], devices: frozenset[int]) -> None:
    for device in devices - before:
        cgroup.write("devices.deny", _rule(device))
    for device in before - devices:
        with contextlib.suppress(PermissionError):  # it is closed to the agent too
            cgroup.write("devices.allow", _rule(device))


def _rule(device: int) -> str:
    return f"c {os.major(device)}:{os.minor(device)} rw"


def reason_unavailable(tree: CgroupTree | None) -> str:
    """Why devices cannot be closed to runs, found by trying. Empty if they can."""
    if os.geteuid() != 0:
        return "the agent is not root"
    if tree is None:
        return "they have no cgroups"
    if not tree.jobs.has("devices"):
        return "the host has no devices controller"
    trial = tree.jobs.child("trial")
    try:
        trial.create()
        close(trial, frozenset({_ANY_DEVICE}))
    except OSError as error:
        return f"the kernel will not close a device to a cgroup ({os.strerror(error.errno or 0)})"
    finally:
        trial.remove()
    return ""
