"""The `caraway worker` command."""

import time
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from console.celery import QUEUES
from console.launch import services
from console.management.service import ServiceCommand


class Command(ServiceCommand):
    help = "Run Celery workers, one for each queue."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--queue", action="append", choices=QUEUES, help="only this one; may be repeated")

    def serve(self, options: dict[str, Any]) -> None:
        threads = services.start_workers(options["queue"])
        services.settle_memory()
        while all(thread.is_alive() for thread in threads):
            time.sleep(1)
        raise CommandError("A worker has stopped.")
