"""What this machine has to offer."""

import os
import platform
import shutil
from contextlib import suppress

import psutil
import pynvml

from scheduler.agent.system import detect_system
from scheduler.protocol import Hardware

ARCHITECTURES = {"x86_64": "X86_64"}  # HTCondor spells the others as the kernel does


def detect_hardware(scratch_root: str) -> Hardware:
    gpus, gpu_properties = detect_gpus()
    return Hardware(
        cpus=len(os.sched_getaffinity(0)),
        memory_mb=psutil.virtual_memory().total >> 20,
        disk_kb=free_disk_kb(scratch_root),
        arch=ARCHITECTURES.get(platform.machine(), platform.machine()),
        system=detect_system(),
        gpus=gpus,
        gpu_properties=gpu_properties,
    )


def free_disk_kb(path: str) -> int:
    return shutil.disk_usage(path).free >> 10


def detect_gpus() -> tuple[list[str], dict[str, float | str]]:
    """Their ids, and properties under HTCondor's names. A job may get any of them, so each is the least."""
    try:
        pynvml.nvmlInit()
        try:
            devices = [pynvml.nvmlDeviceGetHandleByIndex(at) for at in range(pynvml.nvmlDeviceGetCount())]
            return list(map(pynvml.nvmlDeviceGetUUID, devices)), _properties(devices) if devices else {}
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:  # no driver
        return [], {}


def _properties(devices: list[object]) -> dict[str, float | str]:
    major, minor = min(map(pynvml.nvmlDeviceGetCudaComputeCapability, devices))
    properties = {
        "DeviceName": ", ".join(sorted(set(map(pynvml.nvmlDeviceGetName, devices)))),
        "Capability": float(f"{major}.{minor}"),
        "MaxSupportedVersion": pynvml.nvmlSystemGetCudaDriverVersion(),
    }
    with suppress(pynvml.NVMLError):  # a GPU that shares the machine's memory reports none
        properties["GlobalMemoryMb"] = min(pynvml.nvmlDeviceGetMemoryInfo(it).total for it in devices) >> 20
    return properties
