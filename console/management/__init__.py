"""Management commands, for `caraway NAME` and manage.py alike."""

import atexit
import gc
import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError, ProgrammingError

from console.common.home import Home
from console.management.home_option import Utility, choose_home

_NEED_A_POOL = (
    "add_machine",
    "changepassword",
    "check_pool",
    "createsuperuser",
    "invite",
    "link_user",
    "take_over",
)


def run(arguments: list[str]) -> int:
    gc.set_threshold(20_000, 10, 10)  # collect seldom: loading Django makes many objects and little garbage
    atexit.register(gc.freeze)  # or Python's last collection would take a quarter of a short command's time
    try:
        return _dispatch(arguments)
    except (ImproperlyConfigured, OperationalError, ProgrammingError, PermissionError) as error:
        if "--traceback" in arguments:
            raise
        print(f"caraway: {error}".strip(), file=sys.stderr)
        if isinstance(error, OperationalError | ProgrammingError):
            print(_database_advice(error), file=sys.stderr)
        return 1


def _database_advice(error: Exception) -> str:
    home = Home.from_environment()
    if isinstance(error, OperationalError) and home.stack_file.exists():
        return home.how_to_start("DATABASE_URL")
    return "Check CARAWAY_HOME, --home or DATABASE_URL. `caraway doctor` says more."


def _require_pool() -> None:
    """Fail early: connecting would make an empty SQLite database, and the first query would then fail."""
    from django.conf import settings

    if settings.EMBEDDED and not settings.HOME.sqlite.exists():
        raise ImproperlyConfigured(
            f"There is no pool in {settings.HOME.path}. Check CARAWAY_HOME or --home, or start one with "
            "`caraway up`."
        )


def _dispatch(arguments: list[str]) -> int:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
    name, *rest = arguments or ["help"]
    # These three choose the home and the stack, so they run before Django reads its settings
    if name == "up":
        from console.launch import up

        return up.main(rest)
    if name == "demo":
        from console.launch.demo import main as demo

        return demo.main(rest)
    if name == "restore":
        from console.launch import restore

        return restore.main(rest)

    choose_home(rest)
    command = name if name.startswith("-") else name.replace("-", "_")
    if command in _NEED_A_POOL and not {"-h", "--help"} & set(rest):
        _require_pool()
    Utility(["caraway", command, *rest]).execute()
    return 0
