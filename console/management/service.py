"""The base of the commands that each run one process of the full stack."""

from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from caraway.errors import CarawayError
from scheduler.maintenance import guard


class ServiceCommand(BaseCommand):
    requires_system_checks = []
    records_progress = False
    """Whether it records the newest event's id in the spool, which only one kind of process need do."""

    def serve(self, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        if settings.EMBEDDED:
            raise CommandError("This needs DATABASE_URL and REDIS_URL. With neither, use `caraway up`.")
        try:
            guard.start(self.records_progress)
            self.serve(options)
        except CarawayError as error:
            raise CommandError(error) from None
