"""Writes the condor_* launcher scripts, in a folder of their own so as never to shadow a real HTCondor."""

import shlex
import site
import sys
from itertools import dropwhile
from pathlib import Path

from caraway.cli.child_commands import caraway, program
from caraway.cli.registry import COMMANDS


def write_commands(folder: Path) -> None:
    """Write a script for each command. Each runs this Python and this Caraway, in any environment."""
    paths = _installed_paths()
    # -S skips the scan of site-packages for .pth files, which would double the start-up time.
    code = program("from caraway.cli.main import launch; launch()", paths)
    python = shlex.join([sys.executable, "-IS", "-Xutf8", "-c", code])
    folder.mkdir(parents=True, exist_ok=True)
    launchers = {name: f"{python} {name}" for name in COMMANDS if name.startswith("condor_")}
    launchers["caraway"] = shlex.join(caraway(paths=paths))
    for name, command in launchers.items():
        draft = folder / f".{name}"
        draft.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        draft.chmod(0o755)
        draft.replace(folder / name)


def _installed_paths() -> list[str]:
    """Site-packages, and the folders that its .pth files added after it."""
    sites = (*site.getsitepackages(), site.getusersitepackages())
    return list(dropwhile(lambda path: path not in sites, sys.path))
