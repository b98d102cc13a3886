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
                faults += finding.grave
                mark = self.style.ERROR("FAULT  ") if finding.grave else self.style.WARNING("warning")
                self.stdout.write(f"{mark}  {part}: {finding.trouble}\n         {finding.remedy}")
        if faults:
            raise CommandError(f"Faults to fix: {faults}.")
