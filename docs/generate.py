"""Writes the tables of knobs and commands in docs/reference from the code.

With --check it writes nothing, and fails if a page is stale.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import django
from django.core.management.base import BaseCommand

from caraway.cli import flags, main
from caraway.cli.commands.actions import SELECTION_HELP
from caraway.cli.registry import COMMANDS

REFERENCE = Path(__file__).with_name("reference")
MARKER = "<!-- `make docs` writes the rest of this page from the code. -->\n"
SHARED_BY = 4  # a flag that so many commands take is described once
SERVICES = ("web", "worker", "beat")  # `caraway --help` leaves them out


class Option(NamedTuple):
    synopsis: str
    meaning: str


class Command(NamedTuple):
    title: str
    usage: str
    description: str
    options: list[Option]


def code(text: str) -> str:
    return f"`{text}`"


def prose(text: str) -> str:
    """Help text, on one line and safe from being read as Markdown."""
    return " ".join(text.split()).replace("<", "&lt;").replace("*", r"\*").replace("$", r"\$")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join(lines)


def settings_page() -> Iterator[str]:
    from scheduler.config import catalogue  # its package needs Django to be set up first

    knobs = [*catalogue.KNOBS.values(), *catalogue.FAMILIES]
    for section in catalogue.Section:
        rows = [
            (code(knob.name), code(knob.default) if knob.default else "empty", knob.kind, prose(knob.help))
            for knob in knobs
            if knob.section is section
        ]
        yield f"## {section}"
        yield table(("Knob", "Default", "Takes", "Meaning"), rows)


def client_command(name: str) -> Command:
    """What the command would show for -help."""
    with mock.patch.object(flags, "_run_common_flag", side_effect=SystemExit) as answer, suppress(SystemExit):
        main.main([name, "-help"])
    _, text, own_flags = answer.call_args.args
    usage, _, description = text.strip().partition("\n")
    description = description.replace(SELECTION_HELP, "").strip()  # the page's introduction has it
    return Command(
        title=name if name.startswith("condor_") else f"caraway {name}",
        usage=usage,
        description=description or COMMANDS[name][1] + ".",
        options=[Option(flag.synopsis(), flag.help) for flag in own_flags],
    )


def server_command(name: str) -> Command:
    """From the parser that would answer --help, less the options that every Django command has."""
    patch = mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True)
    with patch as print_help, suppress(SystemExit):
        main.main([name, "--help"])
    (parser,) = print_help.call_args.args
    standard = {action.dest for action in BaseCommand().create_parser("", "")._actions}
    actions = [action for action in parser._actions if action.dest not in standard]
    usage = ["caraway", name]
    if any(action.option_strings for action in actions):
        usage.append("[FLAG...]")
    usage += [action.dest.upper() for action in actions if not action.option_strings]
    options = [argparse_option(action) for action in actions if action.option_strings or action.help]
    return Command(f"caraway {name}", " ".join(usage), parser.description, options)


def argparse_option(action: argparse.Action) -> Option:
    words = list(action.option_strings)
    if action.nargs != 0:
        words.append(action.dest.upper())
    meaning = (action.help or "") % {"default": action.default}
    if action.choices:
        meaning = "; ".join(filter(None, [meaning, f"one of {', '.join(action.choices)}"]))
    if action.default and "%(default)s" not in (action.help or ""):
        meaning += f" ({action.default})"
    meaning = meaning.strip()
    return Option(" ".join(words), meaning[:1].upper() + meaning[1:])


def options_table(options: Iterable[Option]) -> str:
    return table(("Flag", "Meaning"), [(code(option.synopsis), prose(option.meaning)) for option in options])


def command_section(command: Command, shared: Sequence[Option] = ()) -> Iterator[str]:
    yield f"### {command.title}"
    yield f"    {command.usage}"
    yield prose(command.description)
    if own := [option for option in command.options if option not in shared]:
        yield options_table(own)
    names = [code(option.synopsis.split()[0].rstrip(",")) for option in command.options if option in shared]
    if names:
        yield f"[Shared flags](#shared-flags): {', '.join(names)}."


def commands_page() -> Iterator[str]:
    clients = [client_command(name) for name in COMMANDS]
    servers = [server_command(name) for name in (*main.SERVER_COMMANDS, *SERVICES) if name != "help"]
    uses = Counter(option for command in clients for option in command.options)
    shared = [option for option, count in uses.items() if count >= SHARED_BY]
    everywhere = ", ".join(code(f"-{flag.name}") for flag in flags.COMMON)

    yield "## All commands"
    yield ", ".join(f"[{each.title}](#{each.title.replace(' ', '-')})" for each in (*clients, *servers))
    yield "## Client commands"
    yield f"Flags take one dash or two, and may be shortened. These work everywhere: {everywhere}."
    for command in clients:
        yield from command_section(command, shared)
    yield "### Shared flags"
    yield options_table(shared)
    yield "## Server commands"
    yield (
        "These act on the pool in `--home`, except `agent` and `demo`. Defaults are in brackets.\n"
        "So do Django's commands, such as `changepassword` and `migrate`, which `caraway help` lists.\n"
        "`caraway shell` is Django's if it has `--interface python`, `-c CODE` or `--home`."
    )
    for command in servers:
        yield from command_section(command)


def run(check: bool) -> int:
    stale = False
    for name, paragraphs in {"settings.md": settings_page(), "commands.md": commands_page()}.items():
        page = REFERENCE / name
        committed = page.read_text()
        introduction = committed[: committed.index(MARKER)]
        current = introduction + MARKER + "".join(f"\n{paragraph}\n" for paragraph in paragraphs)
        if not check:
            page.write_text(current)
        elif current != committed:
            print(f"docs/reference/{name} is stale. Run `make docs`.")
            stale = True
    return int(stale)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["CARAWAY_HOME"] = home  # Django's settings write a secret key there
        os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
        django.setup()
        sys.exit(run(check="--check" in sys.argv[1:]))
