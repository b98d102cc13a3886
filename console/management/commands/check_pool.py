"""The `caraway check-pool` command."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError

from scheduler.maintenance.invariants import violations


class Command(BaseCommand):
    help = "Check the pool's records against its rules."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        if found := violations():
            raise CommandError("\n".join(["The pool's records break its rules:", *found]))
        self.stdout.write("The pool's records keep every rule.")
