"""condor_version"""

from __future__ import annotations

import os

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stdout, version_text

FLAGS = (Flag("a|rch", "Show only the architecture"), Flag("o|psys", "Show only the operating system"))


def main(argv: list[str]) -> int:
    arguments = parse(argv, "condor_version [FLAG...]", FLAGS)
    system = os.uname()
    parts = {"arch": system.machine.upper(), "opsys": system.sysname.upper()}
    chosen = [text for flag, text in parts.items() if flag in arguments]
    print_stdout("\n".join(chosen) if chosen else version_text())
    return 0
