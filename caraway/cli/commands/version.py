"""condor_version"""

from __future__ import annotations

import os

from caraway import HTCONDOR_DATE, HTCONDOR_VERSION, __version__
from caraway.cli.flags import Flag, parse
from caraway.cli.output import say

FLAGS = (Flag("a|rch", "Show only the architecture"), Flag("o|psys", "Show only the operating system"))


def main(argv: list[str]) -> int:
    arguments = parse(argv, "condor_version [FLAG...]", FLAGS)
    system, version = os.uname(), ".".join(map(str, HTCONDOR_VERSION))
    chosen = {"arch": system.machine.upper(), "opsys": system.sysname.upper()}
    lines = [text for flag, text in chosen.items() if flag in arguments] or [
        f"$CondorVersion: {version} {HTCONDOR_DATE} BuildID: Caraway-{__version__} $",
        f"$CondorPlatform: {chosen['arch']}-{system.sysname} $",
    ]
    say("\n".join(lines))
    return 0
