"""The `caraway doctor` command."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError

from console.status.doctor import examine


class Command(BaseCommand):
    help = "Check this installation, and say how to fix what is wrong."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        faults = 0
        for part, found in examine():
            if not found:
                self.stdout.write(f"ok       {part}")
            for finding in found:
                faults += finding.serious
                mark = self.style.ERROR("FAULT  ") if finding.serious else self.style.WARNING("warning")
                self.stdout.write(f"{mark}  {part}: {finding.problem}\n         {finding.remedy}")
        if faults:
            raise CommandError(f"Faults to fix: {faults}.")
