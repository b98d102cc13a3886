"""Backing up a pool to one zip file, whose format is the same on SQLite and on PostgreSQL.

manifest.json     the format, and the migrations that the tables had
tables/NAME       a line of JSON that names the columns, then one for each row
spool/PATH        percent-encoded, since a file's name need not be text
secrets/NAME      the server's keys, as the caller gives them

It is run from the server's own shell, so there is no user to check.
"""

from __future__ import annotations

import json
import os
import shutil
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from django.db import connection, models
from django.db.migrations.loader import MigrationLoader
from django.db.models import Max

from caraway import __version__
from caraway.errors import Conflict
from caraway.transfer.writer import DRAFT
from scheduler import db
from scheduler.files import spool
from scheduler.maintenance import spool_check

FORMAT = 1
MANIFEST = "manifest.json"
# The areas of the spool whose entries are named by a row's id, each with the table of those rows
_NAMED_BY_ID = {
    "uploads": "scheduler_upload",
    "outputs": "scheduler_submission",
    spool.AGENT_REQUESTS: "scheduler_errand",
}

Migrations = list[tuple[str, str]]


def tables_after(migrations: Migrations) -> dict[str, type[models.Model]]:
    """The models by table, as these migrations leave them, so that an earlier release can be read."""
    apps = MigrationLoader(None).project_state(migrations).apps
    return {model._meta.db_table: model for model in apps.get_models(include_auto_created=True)}


def write(file: IO[bytes], secrets: Mapping[str, bytes]) -> dict[str, int]:
    """Write a backup, and return how many jobs and files it has.

    The pool may be running: the tables are read in one transaction, and the spool after them.
    """
    spool_check.verify()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with db.one_moment():
            loader = MigrationLoader(connection)
            migrations = sorted(loader.applied_migrations)
            if unknown := set(migrations) - loader.graph.nodes.keys():
                raise Conflict(f"The database has migrations that this version lacks: {sorted(unknown)}.")
            if not migrations:
                raise Conflict("There is no pool here to back up. Check CARAWAY_HOME or DATABASE_URL.")
            tables = tables_after(migrations)
            spool_check.require_spooled_files()
            rows = {name: _write_table(archive, name, model) for name, model in tables.items()}
            last_ids = {
                area: tables[name]._default_manager.aggregate(last=Max("id"))["last"] or 0
                for area, name in _NAMED_BY_ID.items()
            }
        files = sum(_write_spooled(archive, path) for path in _spool_entries(last_ids))
        for name, secret in secrets.items():
            archive.writestr(f"secrets/{name}", secret)
        manifest = {"format": FORMAT, "version": __version__, "at": time.time(), "migrations": migrations}
        archive.writestr(MANIFEST, json.dumps(manifest))
    return {"jobs": rows["scheduler_job"], "files": files}


def _write_table(archive: zipfile.ZipFile, name: str, model: type[models.Model]) -> int:
    columns = [field.attname for field in model._meta.concrete_fields]
    count = 0
    encode = json.JSONEncoder(separators=(",", ":"), default=str).encode
    with archive.open(f"tables/{name}", "w", force_zip64=True) as file:
        file.write(f"{encode(columns)}\n".encode())
        for chunk in db.chunks(model._default_manager.values_list(*columns).iterator(), 2000):
            file.write("".join(f"{encode(row)}\n" for row in chunk).encode())
            count += len(chunk)
    return count


def _spool_entries(last_ids: Mapping[str, int]) -> Iterator[Path]:
    """The spool's folders and files, without drafts and whatever was made after the tables were read.

    A restored pool will use those later ids again.
    """
    root = spool.area("")
    for folder, subfolders, files in os.walk(root, onerror=_raise_unless_deleted):
        last_id = last_ids.get(os.path.relpath(folder, root))
        if Path(folder) == root:
            files.clear()  # only the spool's mark, which a restore writes afresh
            if "lost+found" in subfolders:  # unreadable, where the spool is a file system of its own
                subfolders.remove("lost+found")
        for names in (subfolders, files):
            names[:] = sorted(name for name in names if _is_backed_up(name, last_id))  # prunes the walk
            yield from (Path(folder, name) for name in names)


def _is_backed_up(name: str, last_id: int | None) -> bool:
    is_later = last_id is not None and name.isdigit() and int(name) > last_id
    return not is_later and not name.startswith(DRAFT)


def _raise_unless_deleted(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _write_spooled(archive: zipfile.ZipFile, path: Path) -> bool:
    """Add an entry of the spool to the archive, and return whether it was a file that still exists."""
    name = f"spool/{quote(os.fsencode(path.relative_to(spool.area(''))))}"
    with suppress(FileNotFoundError):  # it has just expired
        entry = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
        if entry.is_dir():
            archive.writestr(entry, b"")
            return False
        entry.compress_type = zipfile.ZIP_DEFLATED
        with path.open("rb") as source, archive.open(entry, "w", force_zip64=True) as copy:
            shutil.copyfileobj(source, copy)
        return True
    return False
