"""The `caraway take-over` command."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError

from caraway.errors import CarawayError
from scheduler.maintenance import spool_check
from scheduler.operations.takeover import take_over


class Command(BaseCommand):
    help = "Say that this restored copy is the pool now. Stop the original first."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--release",
            action="store_true",
            help="the original ran no job after the copy was taken, so release those that the restore held",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            self._pair()
            self.stdout.write(take_over(None, options["release"]))
        except CarawayError as error:
            raise CommandError(error) from None

    def _pair(self) -> None:
        try:
            spool_check.verify()
        except spool_check.Uncertain:
            call_command("migrate", verbosity=0, skip_checks=True)
            spool_check.accept()
        spool_check.pair()
        spool_check.detect_copy()
