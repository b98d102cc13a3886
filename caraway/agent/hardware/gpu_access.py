"""Which device nodes of NVIDIA's driver a job must not open, given the GPUs that are its own.

A GPU has three names: its UUID, its index in nvidia-smi, and the minor number N of its /dev/nvidiaN. The two
numbers often differ. A MIG instance needs its GPU's node, and two *capabilities* under /dev/nvidia-caps.
Nodes that all GPUs share, such as /dev/nvidiactl, give access to none, and stay open.
"""

import contextlib
import functools
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caraway.agent.hardware.gpus import VISIBLE_DEVICES, Device
from caraway.protocol import Capability

NVIDIA_MAJOR = 195
CAPABILITY = "GPU isolation"


class _DriversGpu(NamedTuple):
    """A GPU as /proc tells of it, even if NVML cannot."""

    pci_address: str
    uuid: str
    minor: int


class GpuAccess:
    """`devices` are all that NVML found, offered or not. Each node is named by its device number."""

    def __init__(self, devices: Sequence[Device] = (), root: Path = Path("/")) -> None:
        self._root = root
        self._dev = f"{root / 'dev'}"
        self._found = devices
        self._hidden_from = functools.lru_cache(maxsize=256)(self._work_out_hidden)

    def hidden_from(self, given: Sequence[str]) -> tuple[int, ...]:
        """The nodes of all other GPUs than these, which are named as in CUDA_VISIBLE_DEVICES."""
        # The driver makes a node when it is first needed, which changes the folder's time
        return self._hidden_from(tuple(given), os.stat(self._dev).st_mtime_ns)

    def environment(self, given: Sequence[str]) -> dict[str, str]:
        """For a job from which some are hidden. CUDA numbers only those that it can open, so use UUIDs."""
        uuids = {str(device.index): device.uuid for device in reversed(self._devices())}
        return {VISIBLE_DEVICES: ",".join(uuids.get(name) or name for name in given)} if given else {}

    def capability(self, reason_unavailable: str) -> Capability | None:
        """For the page of a machine that has GPUs, given why devices cannot be closed to jobs."""
        if not self.hidden_from(()):
            return None
        if reason_unavailable:
            return Capability(
                error=f"Only {VISIBLE_DEVICES} keeps jobs to their GPUs, since {reason_unavailable}."
            )
        return Capability(detail="A job can open only its own GPUs")

    def _work_out_hidden(self, given: tuple[str, ...], _changed_at: int) -> tuple[int, ...]:
        devices = self._devices()
        own = [device for device in devices if any(map(device.is_named, given))]
        nodes = self._nodes_by_minor(devices)
        own_minors = {device.minor for device in own}
        unidentified = nodes.keys() - {device.minor for device in devices}
        for name in given:
            if not any(device.is_named(name) for device in devices):
                own_minors |= unidentified & {int(name)} if name.isdecimal() else unidentified
        hidden = {node for minor in nodes.keys() - own_minors for node in nodes[minor]}
        if any(device.instance for device in own):
            hidden |= self._others_capabilities(own)
        return tuple(sorted(hidden))

    def _devices(self) -> Sequence[Device]:
        """What NVML found, or else what the driver lists. nvidia-smi numbers GPUs by their PCI addresses."""
        return self._found or [
            Device(gpu.uuid, gpu.uuid, index, None, None, None, minor=gpu.minor)
            for index, gpu in enumerate(self._drivers_gpus())
        ]

    def _drivers_gpus(self) -> Iterator[_DriversGpu]:
        for path in sorted(self._root.glob("proc/driver/nvidia/gpus/*/information")):
            text = _read(path)
            uuid = re.search(r"GPU UUID:\s*(GPU-[-\w]+)", text)
            if minor := re.search(r"Device Minor:\s*(\d+)", text):
                yield _DriversGpu(path.parent.name, uuid[1] if uuid else "", int(minor[1]))

    def _nodes_by_minor(self, devices: Sequence[Device]) -> dict[int, set[int]]:
        """Each GPU's /dev/nvidiaN, whether or not that has been made, and its nodes under /dev/dri."""
        nodes = {device.minor: {os.makedev(NVIDIA_MAJOR, device.minor)} for device in devices}
        for gpu in self._drivers_gpus():
            found = nodes.setdefault(gpu.minor, {os.makedev(NVIDIA_MAJOR, gpu.minor)})
            for path in self._root.glob(f"sys/bus/pci/devices/{gpu.pci_address}/drm/*/dev"):
                if number := re.match(r"(\d+):(\d+)", _read(path)):
                    found.add(os.makedev(int(number[1]), int(number[2])))
        for minor, node in _numbered_nodes(self._root / "dev", "nvidia"):
            nodes.setdefault(minor, set()).add(node)
        return nodes

    def _others_capabilities(self, own: Sequence[Device]) -> set[int]:
        """Those of the other MIG instances of these devices' GPUs, and those for managing all instances."""
        major = re.search(r"(\d+) nvidia-caps$", _read(self._root / "proc/devices"), re.MULTILINE)
        listing = _read(self._root / "proc/driver/nvidia-caps/mig-minors")
        minors = {name: int(minor) for name, minor in re.findall(r"(\S+) (\d+)", listing)}
        own_names = {name for device in own for name in _capability_names(device)}
        if not major or not own_names <= minors.keys():
            return set()
        # Every instance that could exist is listed, and those of other GPUs are no use without their GPU
        gpus = tuple(f"gpu{device.minor}/" for device in own)
        others = [name for name in minors.keys() - own_names if name.startswith(gpus) or "/" not in name]
        return {os.makedev(int(major[1]), minors[name]) for name in others}


def _capability_names(device: Device) -> list[str]:
    if not device.instance:
        return []
    _, gpu_instance, compute_instance = device.instance.split("/")
    prefix = f"gpu{device.minor}/gi{gpu_instance}"
    return [f"{prefix}/access", f"{prefix}/ci{compute_instance}/access"]


def _numbered_nodes(folder: Path, prefix: str) -> Iterator[tuple[int, int]]:
    """For each character device whose name is the prefix and a number: that number, and its device number."""
    for path in folder.glob(f"{prefix}[0-9]*"):
        number = path.name.removeprefix(prefix)
        with contextlib.suppress(OSError):
            status = path.stat()
            if number.isdecimal() and stat.S_ISCHR(status.st_mode):
                yield int(number), status.st_rdev


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
