"""`caraway restore`. Like `caraway up` it chooses the home and the stack, so it runs before Django starts."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import django
import django.db

from caraway.errors import CarawayError, Conflict
from console.common.home import KEPT_IN_BACKUPS, Home, write_private
from console.launch.servers import start_servers
from console.launch.up import lock_home


def _write_secrets(home: Home, secrets: dict[str, bytes]) -> None:
    given = os.environ.get("CARAWAY_SECRET_KEY", "").encode()
    if given and given != secrets.get("secret-key", given):
        raise Conflict(
            "CARAWAY_SECRET_KEY is not the key of the backup, so users' stored keys could not be read. "
            "Unset it, or set it to the backup's secrets/secret-key."
        )
    for name in secrets.keys() & KEPT_IN_BACKUPS:
        (home.private / name).parent.mkdir(mode=0o700, exist_ok=True)
        write_private(home.private / name, secrets[name].decode())


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="caraway restore", description="Fill a new pool from a backup.")
    parser.add_argument("file", type=Path, help="what `caraway backup` wrote")
    parser.add_argument("--home", type=Path, help="the new pool's folder (CARAWAY_HOME, or ~/.caraway)")
    parser.add_argument("--full", action="store_true", help="for a pool that `caraway up --full` will run")
    options = parser.parse_args(argv)
    home = Home.choose(options.home)
    try:
        with ExitStack() as cleanup:
            options.file.open("rb").close()
            lock_home(home, options.full, cleanup)
            if options.full:
                start_servers(home, cleanup)
            django.setup()
            from scheduler import standby
            from scheduler.operations.restore import restore

            cleanup.callback(django.db.connections.close_all)
            restore(options.file, partial(_write_secrets, home))
            held = standby.held_jobs().count()
    except (CarawayError, OSError, django.db.Error) as error:
        print(f"caraway restore: {error}", file=sys.stderr)
        return 1
    print(f"Restored {options.file}. Start the pool; its users' tokens and its agents' still hold.")
    print(f"Jobs that may have run since the backup, and so are held: {held:,}.")
    print("If the original ran none, as after a planned move, take over with --release.")
    return 0
