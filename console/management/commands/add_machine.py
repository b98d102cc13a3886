"""The `caraway add-machine` command."""

from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from caraway.errors import CarawayError
from console.machines.invitations import join_command
from scheduler.execution.registration import enrol


class Command(BaseCommand):
    help = "Add a machine to the pool, and print the token for its agent."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "--file-system-domain", default="", help="machines that share one use files directly"
        )
        parser.add_argument("--access-point", action="store_true", help="users submit from this machine")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            _, secret = enrol(
                options["name"],
                file_system_domain=options["file_system_domain"],
                is_access_point=options["access_point"],
            )
        except CarawayError as error:
            raise CommandError(error) from None
        url = settings.PUBLIC_URL or settings.HOME.url() or "SERVER"
        command, warning = join_command(url, secret)
        self.stdout.write(f"On that machine, in a root shell, run:\n  {command}")
        if warning:
            self.stdout.write(warning)
        # The token comes last, because scripts take the last word of the output
        self.stdout.write(f"Its token, which is shown only this once:\n  {secret}")
