"""Management commands, for `caraway NAME` and manage.py alike."""

import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError, ProgrammingError


def run(arguments: list[str]) -> int:
    try:
        return _dispatch(arguments)
    except (ImproperlyConfigured, OperationalError, ProgrammingError, PermissionError) as error:
        if "--traceback" in arguments:
            raise
        print(f"caraway: {error}".strip(), file=sys.stderr)
        if isinstance(error, OperationalError | ProgrammingError):
            print("Check CARAWAY_HOME or DATABASE_URL. `caraway doctor` says more.", file=sys.stderr)
        return 1


def _dispatch(arguments: list[str]) -> int:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
    name, *rest = arguments or ["help"]
    if name == "up":  # it chooses the home and the stack, so it runs before Django reads its settings
        from console.launch.up import main

        return main(rest)
    if name == "demo":  # likewise
        from console.demo import main as demo

        return demo.main(rest)
    if name == "restore":  # likewise
        from console.launch import restore

        return restore.main(rest)

    from django.core.management import execute_from_command_line

    execute_from_command_line(["caraway", name if name.startswith("-") else name.replace("-", "_"), *rest])
    return 0
