"""The GPUs that MACHINE_RESOURCE_GPUs declares, and what CUDA calls them."""

from __future__ import annotations

import re

from caraway.errors import BadInput
from caraway.language.prose import excerpt
from caraway.protocol import Hardware

_NUMBERED = re.compile(r"(?:CUDA|OCL|GPU)?(\d{1,9})", re.IGNORECASE | re.ASCII)
_MIG = "MIG-"


def cuda_name(device: str) -> str:
    """The device's name in CUDA_VISIBLE_DEVICES, where HTCondor's CUDA0 is 0."""
    numbered = _NUMBERED.fullmatch(device)
    return numbered[1] if numbered else device


def counted_gpus(count: int, hardware: Hardware) -> list[str]:
    """The devices for a declared number of GPUs: those detected or, if too few, CUDA's numbers from 0."""
    if hardware.allowed_gpus is not None:
        return (hardware.gpus or hardware.allowed_gpus)[:count]
    return hardware.gpus[:count] if len(hardware.gpus) >= count else [str(at) for at in range(count)]


def named_gpus(devices: list[str], hardware: Hardware) -> list[str]:
    """The declared devices that the agent may use. Raises BadInput for a name that CUDA would not know."""
    for device in devices:
        if not (_NUMBERED.fullmatch(device) or device.startswith(("GPU-", _MIG))):
            raise BadInput(
                f"MACHINE_RESOURCE_GPUs names {excerpt(device)}, which CUDA would not know. "
                "Give a number, such as 0 or CUDA0, or a UUID from nvidia-smi -L."
            )
    if hardware.allowed_gpus is None:
        return devices
    allowed = hardware.allowed_gpus
    return [device for device in devices if any(_is_same(cuda_name(device), it) for it in allowed)]


def _is_same(one: str, other: str) -> bool:
    """Whether two names are of one device. A UUID may be given by a prefix."""
    if one.isdecimal() or other.isdecimal():
        return one == other
    return one.startswith(other) or other.startswith(one)


def slot_requirements(devices: list[str]) -> str:
    """CUDA shows a process only one MIG instance, so a job that needs more must not be given them."""
    if len(devices) > 1 and any(device.startswith(_MIG) for device in devices):
        return "Start && (TARGET.RequestGPUs ?: 0) <= 1"
    return "Start"
