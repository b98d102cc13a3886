"""What this machine has to offer."""

import os
import platform
import shutil

import psutil
import pynvml

from scheduler.protocol import Hardware

ARCHITECTURES = {"x86_64": "X86_64"}  # HTCondor spells the others as the kernel does


def detect_hardware(scratch_root: str) -> Hardware:
    return Hardware(
        cpus=len(os.sched_getaffinity(0)),
        memory_mb=psutil.virtual_memory().total >> 20,
        disk_kb=shutil.disk_usage(scratch_root).free >> 10,
        arch=ARCHITECTURES.get(platform.machine(), platform.machine()),
        gpus=detect_gpus(),
    )


def detect_gpus() -> list[str]:
    try:
        pynvml.nvmlInit()
        try:
            devices = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
            return [pynvml.nvmlDeviceGetUUID(device) for device in devices]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:  # no driver
        return []
