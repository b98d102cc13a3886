"""What this machine has to offer."""

import math
import os
import platform
import shutil

from caraway.agent.hardware.gpus import Gpus, detect_gpus
from caraway.agent.hardware.system import detect_system
from caraway.agent.supervisor import host_memory
from caraway.protocol import Hardware

ARCHITECTURES = {"x86_64": "X86_64"}  # HTCondor spells the others as the kernel does


def detect_hardware(scratch_root: str, gpus: Gpus | None = None) -> Hardware:
    gpus = gpus or detect_gpus()
    memory_kb = host_memory.total_kb()
    return Hardware(
        cpus=len(os.sched_getaffinity(0)),
        memory_mb=memory_kb >> 10,
        reserved_memory_mb=math.ceil(host_memory.reserve_kb(memory_kb) / 1024),
        disk_kb=free_disk_kb(scratch_root),
        arch=ARCHITECTURES.get(platform.machine(), platform.machine()),
        system=detect_system(),
        gpus=gpus.ids,
        gpu_properties=gpus.properties,
        allowed_gpus=gpus.allowed,
    )


def free_disk_kb(path: str) -> int:
    return shutil.disk_usage(path).free >> 10
