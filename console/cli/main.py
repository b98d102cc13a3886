"""The `caraway` script, which the condor_* launchers call too."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from console.cli.output import complain, say
from console.cli.registry import COMMANDS
from scheduler import __version__
from scheduler.errors import CarawayError

SERVER_COMMANDS = {
    "up": "Start a pool on this machine",
    "agent": "Lend this machine to a pool",
    "check-pool": "Check the pool's records against its rules",
    "help": "List the other management commands, which act on the pool in CARAWAY_HOME",
}


def main(argv: list[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in COMMANDS:
        return _run_client(name, arguments)
    if name in ("-h", "-help", "--help"):
        say(_overview())
        return 0
    if name in ("-version", "--version"):
        say(f"caraway {__version__}")
        return 0
    if name.startswith("condor_"):
        complain(f"ERROR: Caraway has no {name}. `caraway --help` lists its commands.")
        return 1
    if name == "agent":
        return int(import_module("scheduler.agent.main").main(arguments) or 0)
    return int(import_module("console.management").run([name, *arguments]))


def _run_client(name: str, arguments: list[str]) -> int:
    module, function = COMMANDS[name][0].split(":")
    try:
        code: int = getattr(import_module(f"console.cli.commands.{module}"), function)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # `condor_q | head`; Python would complain again as it flushed on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (CarawayError, OSError) as error:
        complain(f"ERROR: {error}")
        return 1
    return code


def _overview() -> str:
    summaries = SERVER_COMMANDS | {name: summary for name, (_, summary) in COMMANDS.items()}
    lines = [f"  {name:22}{summary}" for name, summary in summaries.items()]
    return "\n".join(["Usage: caraway COMMAND [ARGUMENT...]", "", *lines, "", "Each command takes --help."])
