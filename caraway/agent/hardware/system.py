"""The distribution and the processor, under the names that jobs' requirements ask for."""

import platform
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

Facts = dict[str, bool | int | str]

_NAMES = {"almalinux": "AlmaLinux", "amzn": "AmazonLinux", "centos": "CentOS", "rhel": "RedHat"}
_ADVERTISED = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
# What each level of x86-64 adds to the one before, as the kernel spells it.
_LEVELS = (
    "sse2",
    "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3",
    "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave",
    "avx512bw avx512cd avx512dq avx512f avx512vl",
)


def detect_system() -> Facts:
    facts: Facts = {}
    with suppress(OSError):
        facts |= distribution(platform.freedesktop_os_release())
    with suppress(OSError):
        if flags := re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            facts |= processor(flags[1].split())
    return facts


def distribution(release: Mapping[str, str]) -> Facts:
    name = _NAMES.get(release["ID"], release["ID"].capitalize())
    numbers = [int(digits) for digits in re.findall(r"[0-9]{1,4}", release.get("VERSION_ID", ""))]
    major, minor, *_ = [*numbers, 0, 0]
    return {
        "OpSysName": name,
        "OpSysShortName": name,
        "OpSysLongName": release["PRETTY_NAME"],
        "OpSysLegacy": "LINUX",
        "OpSysAndVer": f"{name}{major}",
        "OpSysMajorVer": major,
        "OpSysVer": major * 100 + minor,
    }


def processor(flags: Collection[str]) -> Facts:
    facts: Facts = {f"has_{flag}": True for flag in _ADVERTISED if flag in flags}
    for level, needed in enumerate(_LEVELS, 1):
        if not set(needed.split()).issubset(flags):
            break
        facts["Microarch"] = f"x86_64-v{level}"
    return facts
