"""The --home option, which every management command takes, Django's own included."""

from __future__ import annotations

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandParser, ManagementUtility

from console.common.home import Home


def _add_option(parser: ArgumentParser) -> None:
    parser.add_argument("--home", type=Path, help="the pool's folder (CARAWAY_HOME, or ~/.caraway)")


def choose_home(arguments: list[str]) -> None:
    """Read --home ahead of the command's own parser, which runs only after Django has read its settings."""
    parser = ArgumentParser(prog="caraway", add_help=False)
    _add_option(parser)
    given = parser.parse_known_args(arguments)[0].home
    home = Home.choose(given)
    if given and not home.path.is_dir():  # the settings would make the mistyped folder
        raise ImproperlyConfigured(f"There is no pool in {home.path}: --home must name a pool's folder.")


class Utility(ManagementUtility):
    """Runs commands as Django does, with --home in each one's parser, and so in its --help."""

    def fetch_command(self, subcommand: str) -> BaseCommand:
        command = super().fetch_command(subcommand)
        create_parser = command.create_parser

        def create_parser_with_home(prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
            parser = create_parser(prog_name, subcommand, **kwargs)
            _add_option(parser)
            return parser

        command.create_parser = create_parser_with_home  # type: ignore[method-assign]
        return command
