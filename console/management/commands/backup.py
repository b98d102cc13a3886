"""The `caraway backup` command."""

import os
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django import db
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from caraway.errors import BadInput, CarawayError
from console.common.home import KEPT_IN_BACKUPS
from scheduler.operations import backup


def _check_destination(path: Path, copied: tuple[Path, ...]) -> None:
    """Refuse a path that is not safe to replace, as the finished backup will."""
    for folder in copied:
        if path.resolve().is_relative_to(folder.resolve()):
            raise BadInput(f"It would be inside {folder}, which holds the pool itself.")
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise BadInput("That is a folder, a link or a device. Name a file.")
    if not path.parent.is_dir():
        raise BadInput(f"There is no folder {path.parent}.")


class Command(BaseCommand):
    help = "Write the database and the spool to one file. The pool may be running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="replaced only once the new backup is whole")

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["file"].absolute()
        private = settings.HOME.private
        secrets = {
            name: (private / name).read_bytes() for name in KEPT_IN_BACKUPS if (private / name).exists()
        }
        secrets["secret-key"] = settings.SECRET_KEY.encode()  # which may come from the environment
        try:
            _check_destination(path, (private, Path(settings.MEDIA_ROOT)))
            with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
                draft = Path(folder, "draft")
                with open(draft, "wb") as file:
                    draft.chmod(0o600)
                    counts = backup.write(file, secrets)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except (CarawayError, OSError, db.Error) as error:
            advice = ""
            if isinstance(error, db.OperationalError) and not settings.EMBEDDED:
                advice = f"\n{settings.HOME.how_to_start('DATABASE_URL')}"
            raise CommandError(f"No backup was written to {path}: {error}{advice}") from None
        self.stdout.write(f"Wrote {path}. Jobs: {counts['jobs']:,}. Spooled files: {counts['files']:,}.")
