"""The NVIDIA GPUs that this agent may give to jobs, as NVML tells of them."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import pynvml

logger = logging.getLogger(__name__)

T = TypeVar("T")
VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


@dataclass
class Device:
    """A whole GPU, or one MIG instance of a GPU. A property that the driver would not give is None."""

    uuid: str
    gpu_uuid: str
    index: int  # of the whole GPU, as nvidia-smi numbers them
    name: str | None
    capability: tuple[int, int] | None
    memory_mb: int | None
    instance: str = ""  # a MIG device's "/GPU instance/compute instance"
    minor: int = 0  # the N of the whole GPU's /dev/nvidiaN

    def is_named(self, word: str) -> bool:
        """Whether a word of CUDA_VISIBLE_DEVICES names this device. A UUID may be cut short."""
        if word.isdecimal():
            return int(word) == self.index
        if word.startswith("MIG-GPU-"):
            return bool(self.instance) and word == f"MIG-{self.gpu_uuid}{self.instance}"
        return word.startswith(("GPU-", "MIG-")) and (
            self.uuid.startswith(word) or self.gpu_uuid.startswith(word)
        )


@dataclass
class Gpus:
    ids: list[str] = field(default_factory=list)
    properties: dict[str, float | str] = field(default_factory=dict)
    allowed: list[str] | None = None  # see Hardware.allowed_gpus
    found: list[Device] = field(default_factory=list)  # offered or not


def detect_gpus() -> Gpus:
    listed = _own_visible_devices()
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            logger.warning("No GPUs are offered, since NVML did not start: %s.", error)
        return Gpus(allowed=listed)
    try:
        count = _query(pynvml.nvmlDeviceGetCount) or 0
        devices = [device for index in range(count) for device in _devices_of(index)]
        driver_version = _query(pynvml.nvmlSystemGetCudaDriverVersion)
    finally:
        _query(pynvml.nvmlShutdown)
    found = list(devices)
    allowed = None
    if listed is not None:
        devices = _visible(devices, listed, count)
        numbers = [str(device.index) for device in devices if not device.instance]
        allowed = [device.uuid for device in devices] + numbers
    devices.sort(key=lambda device: bool(device.instance))  # so that slot types can keep the two kinds apart
    return Gpus([device.uuid for device in devices], _properties(devices, driver_version), allowed, found)


def _own_visible_devices() -> list[str] | None:
    """The agent's own CUDA_VISIBLE_DEVICES, up to the first word that can name no device."""
    if VISIBLE_DEVICES not in os.environ:
        return None
    words = []
    for word in map(str.strip, os.environ[VISIBLE_DEVICES].split(",")):
        if not (word.isdecimal() or word.startswith(("GPU-", "MIG-"))):
            break
        words.append(word)
    return words


def _visible(devices: list[Device], listed: list[str], count: int) -> list[Device]:
    """The devices that the list names. As for CUDA, it ends at a word that names no GPU, or several."""
    visible: dict[str, Device] = {}
    for word in listed:
        named = [device for device in devices if device.is_named(word)]
        exists = int(word) < count if word.isdecimal() else len({device.index for device in named}) == 1
        if not exists:
            break
        visible |= {device.uuid: device for device in named}
    return list(visible.values())


def _query(call: Callable[..., T], *arguments: object) -> T | None:
    """Call NVML. None if the driver refuses, but it raises if the GPU has fallen off the bus."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if arguments and error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return None


def _devices_of(index: int) -> list[Device]:
    """A GPU's devices: itself, or in MIG mode its instances, of which it may have none."""
    try:
        gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid = pynvml.nvmlDeviceGetUUID(gpu)
        capability = _query(pynvml.nvmlDeviceGetCudaComputeCapability, gpu)
        whole = Device(uuid, uuid, index, _query(pynvml.nvmlDeviceGetName, gpu), capability, None)
        minor = _query(pynvml.nvmlDeviceGetMinorNumber, gpu)
        whole.minor = index if minor is None else minor
        modes = _query(pynvml.nvmlDeviceGetMigMode, gpu)  # the present one, and the one after a reset
        if modes and modes[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            return list(_instances(gpu, whole))
        whole.memory_mb = _memory_mb(gpu)
    except pynvml.NVMLError as error:
        logger.warning("GPU %d is not offered: %s.", index, error)
        return []
    return [whole]


def _instances(gpu: object, whole: Device) -> Iterator[Device]:
    for position in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        with suppress(pynvml.NVMLError):  # most often, no instance has this position
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, position)
            gpu_instance = _query(pynvml.nvmlDeviceGetGpuInstanceId, handle)
            compute_instance = _query(pynvml.nvmlDeviceGetComputeInstanceId, handle)
            yield Device(
                uuid=pynvml.nvmlDeviceGetUUID(handle),
                gpu_uuid=whole.uuid,
                index=whole.index,
                name=_query(pynvml.nvmlDeviceGetName, handle) or whole.name,
                capability=whole.capability,
                memory_mb=_memory_mb(handle),
                instance=f"/{gpu_instance}/{compute_instance}",
                minor=whole.minor,
            )


def _memory_mb(handle: object) -> int | None:
    """The device's memory, or None for a GPU that shares the machine's."""
    memory = _query(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return None if memory is None else memory.total >> 20


def _properties(devices: list[Device], driver_version: int | None) -> dict[str, float | str]:
    """What holds for all the devices, under HTCondor's names.

    A job may get any device, so each number is the least, and is left out unless every device reported one.
    """
    if not devices:
        return {}
    properties: dict[str, float | str] = {}
    if names := sorted({device.name for device in devices if device.name}):
        properties["DeviceName"] = ", ".join(names)
    capabilities = [device.capability for device in devices if device.capability]
    if len(capabilities) == len(devices):
        major, minor = min(capabilities)
        properties["Capability"] = float(f"{major}.{minor}")
    sizes = [device.memory_mb for device in devices if device.memory_mb]
    if len(sizes) == len(devices):
        properties["GlobalMemoryMb"] = min(sizes)
    if driver_version:
        properties["MaxSupportedVersion"] = driver_version
    return properties


def confining_environment(job_environment: dict[str, str]) -> dict[str, str]:
    """The variables that keep a job with no GPU of its own within those that the agent may use."""
    if VISIBLE_DEVICES not in os.environ or "_CONDOR_AssignedGPUs" in job_environment:
        return {}
    return {VISIBLE_DEVICES: os.environ[VISIBLE_DEVICES]}
