"""condor_version"""

from __future__ import annotations

import os

from console.cli.flags import Flag, parse
from console.cli.output import say
from scheduler import __version__

HTCONDOR_VERSION = "25.14.1 2026-10-16"
"""The release whose commands these follow. Tools compare it to decide which flags they may use."""

FLAGS = (Flag("a|rch", "Show only the architecture"), Flag("o|psys", "Show only the operating system"))


def main(argv: list[str]) -> int:
    arguments = parse(argv, "condor_version [FLAG...]", FLAGS)
    system = os.uname()
    chosen = {"arch": system.machine.upper(), "opsys": system.sysname.upper()}
    lines = [text for flag, text in chosen.items() if flag in arguments] or [
        f"$CondorVersion: {HTCONDOR_VERSION} BuildID: Caraway-{__version__} $",
        f"$CondorPlatform: {chosen['arch']}-{system.sysname} $",
    ]
    say("\n".join(lines))
    return 0
