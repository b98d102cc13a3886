"""The platform that a description's program was made for, which its jobs ask for by default."""

from __future__ import annotations

import os
from typing import NamedTuple

LINUX = "LINUX"
ELF_HEADER_BYTES = 20
_ELF_MACHINES = {b"\x3e\0": "X86_64", b"\xb7\0": "aarch64", b"\x15\0": "ppc64le"}  # e_machine, in elf(5)


class Platform(NamedTuple):
    """An architecture and an operating system, as HTCondor spells them."""

    arch: str
    opsys: str = LINUX


def own_platform() -> Platform:
    system = os.uname()
    arch = "X86_64" if system.machine == "x86_64" else system.machine
    return Platform(arch, "macOS" if system.sysname == "Darwin" else system.sysname.upper())


def platform_of_program(header: bytes) -> Platform | None:
    """The platform that a file's ELF header names. None for a script, which runs anywhere."""
    arch = _ELF_MACHINES.get(header[18:20]) if header.startswith(b"\x7fELF") else None
    return Platform(arch) if arch else None
