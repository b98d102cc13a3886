"""Closing devices to a cgroup of v2, which has no file for that: it takes a BPF program. That needs root.

The names and numbers are those of bpf(2) and of the kernel's include/uapi/linux/bpf.h.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Collection

_SYSTEM_CALL = {"x86_64": 321, "aarch64": 280, "ppc64le": 361}.get(os.uname().machine)
_PROG_LOAD, _PROG_ATTACH, _PROG_DETACH = 5, 8, 9
_PROG_TYPE_CGROUP_DEVICE = 15
_ATTACH_CGROUP_DEVICE = 6
_DEVCG_DEV_CHAR = 2

# Operations of instructions. Each takes a constant, but for the first and the last
_LOAD_WORD, _AND, _MOVE, _JUMP_IF_EQUAL, _JUMP_UNLESS_EQUAL, _EXIT = 0x61, 0x57, 0xB7, 0x15, 0x55, 0x95
# Registers. The kernel gives a `bpf_cgroup_dev_ctx` in the second, and reads the first
_IS_ALLOWED, _CONTEXT, _KIND, _MAJOR, _MINOR = range(5)

_libc = ctypes.CDLL(None, use_errno=True)


def deny(folder: str, devices: Collection[int]) -> None:
    """Have the cgroup refuse these character devices, in place of those that it was told to before.

    The programs of its ancestors, such as systemd's, still apply.
    """
    cgroup = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if devices:
            _attach(cgroup, _program(devices))
        else:
            _bpf(_PROG_DETACH, struct.pack("III", cgroup, 0, _ATTACH_CGROUP_DEVICE))
    finally:
        os.close(cgroup)


def _program(devices: Collection[int]) -> list[bytes]:
    comparisons = []
    for device in devices:
        comparisons += [
            _instruction(_JUMP_UNLESS_EQUAL, _MAJOR, offset=3, constant=os.major(device)),
            _instruction(_JUMP_UNLESS_EQUAL, _MINOR, offset=2, constant=os.minor(device)),
            *_answer(False),
        ]
    return [
        _instruction(_LOAD_WORD, _KIND, _CONTEXT, offset=0),
        _instruction(_AND, _KIND, constant=0xFFFF),  # the upper half is the kind of access
        _instruction(_JUMP_IF_EQUAL, _KIND, offset=2, constant=_DEVCG_DEV_CHAR),
        *_answer(True),
        _instruction(_LOAD_WORD, _MAJOR, _CONTEXT, offset=4),
        _instruction(_LOAD_WORD, _MINOR, _CONTEXT, offset=8),
        *comparisons,
        *_answer(True),
    ]


def _answer(is_allowed: bool) -> list[bytes]:
    return [_instruction(_MOVE, _IS_ALLOWED, constant=is_allowed), _instruction(_EXIT)]


def _instruction(
    operation: int, register: int = 0, source: int = 0, offset: int = 0, constant: int = 0
) -> bytes:
    """A jump's offset is how many instructions it skips."""
    return struct.pack("<BBhi", operation, source << 4 | register, offset, constant)


def _attach(cgroup: int, instructions: list[bytes]) -> None:
    code = ctypes.create_string_buffer(b"".join(instructions))
    licence = ctypes.create_string_buffer(b"")  # needed only for calling the kernel's functions
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    program = _bpf(_PROG_LOAD, struct.pack("IIQQ", _PROG_TYPE_CGROUP_DEVICE, len(instructions), *addresses))
    try:
        # With no flags, it replaces the cgroup's program, and no cgroup beneath can override it
        _bpf(_PROG_ATTACH, struct.pack("III", cgroup, program, _ATTACH_CGROUP_DEVICE))
    finally:
        os.close(program)


def _bpf(command: int, attributes: bytes) -> int:
    if _SYSTEM_CALL is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    result: int = _libc.syscall(_SYSTEM_CALL, command, attributes, len(attributes))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
