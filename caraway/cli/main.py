"""Dispatches `caraway COMMAND`, and the condor_* launchers, to a client command, the agent or the server."""

from __future__ import annotations

import gc
import os
import sys

from caraway import __version__
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.registry import COMMANDS
from caraway.errors import CarawayError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SERVER_COMMANDS = {
    "up": "Start a pool on this machine",
    "demo": "Start a throwaway pool with sample users and jobs",
    "agent": "Lend this machine to a pool",
    "add-machine": "Add a machine, and print the token for its agent",
    "invite": "Add a user, and print a link with which they choose a password",
    "link-user": "Link an account to a name at the sign-in proxy",
    "doctor": "Check this installation, and say how to fix what is wrong",
    "backup": "Write the database and the spool to one file",
    "restore": "Fill a new pool from a backup",
    "take-over": "Say that a restored copy is the pool now",
    "check-pool": "Check the pool's records against its rules",
    "help": "List the other management commands, which act on the pool in --home",
}
_DJANGO_SHELL_FLAGS = ("--command", "--interface", "--no-imports", "--no-startup", "--verbosity", "--home")


def main(argv: list[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in COMMANDS and not (name == "shell" and _wants_djangos_shell(arguments)):
        return _run_client(name, arguments)
    if name in ("-h", "-help", "--help"):
        print_stdout(_overview())
        return 0
    if name in ("-version", "--version"):
        print_stdout(f"caraway {__version__}")
        return 0
    if name.startswith("condor_"):
        print_stderr(f"ERROR: Caraway has no {name}. `caraway --help` lists its commands.")
        return 1
    if name == "agent":
        return int(_load("caraway.agent.main", "main")(arguments) or 0)
    return int(_load("console.management", "run")([name, *arguments]))


def _wants_djangos_shell(arguments: list[str]) -> bool:
    """Django has a `shell` too, which its own flags choose. With a number, -c is short for -cpus."""
    return any(
        word.partition("=")[0] in _DJANGO_SHELL_FLAGS or (word == "-c" and not following.isdigit())
        for word, following in zip(arguments, [*arguments[1:], "0"], strict=False)
    )


def launch() -> None:
    """The entry point of the condor_* launchers. It skips most garbage collection and Python's shutdown."""
    gc.set_threshold(100_000)
    os._exit(main())


def _load(module: str, function: str) -> Any:
    """Import a function by name, so that a command loads only its own module, and not even importlib."""
    return getattr(__import__(module, fromlist=[function]), function)


def _run_client(name: str, arguments: list[str]) -> int:
    """Run a client command, and turn the errors that it raises into a message and an exit code."""
    module, function = COMMANDS[name][0].split(":")
    try:
        code: int = _load(f"caraway.cli.commands.{module}", function)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # `condor_q | head`; Python would complain again as it flushed on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # 128 + SIGPIPE
    except KeyboardInterrupt:
        return 130  # 128 + SIGINT
    except (CarawayError, OSError) as error:
        print_stderr(f"ERROR: {error}")
        return 1
    return code


def _overview() -> str:
    summaries = SERVER_COMMANDS | {name: summary for name, (_, summary) in COMMANDS.items()}
    lines = [f"  {name:22}{summary}" for name, summary in summaries.items()]
    return "\n".join(["Usage: caraway COMMAND [ARGUMENT...]", "", *lines, "", "Each command takes --help."])
