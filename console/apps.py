"""The console as a Django application."""

from importlib import import_module

from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        # Every process needs the Celery application, since any may change a job and so have to start a task
        import_module("console.celery")
