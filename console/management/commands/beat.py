"""The `caraway beat` command."""

from typing import Any

from console.launch import services
from console.management.service import ServiceCommand


class Command(ServiceCommand):
    help = "Run Celery beat, which starts the sweeps."

    def serve(self, options: dict[str, Any]) -> None:
        services.beat()
