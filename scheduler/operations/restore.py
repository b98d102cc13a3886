"""Restoring a backup into an empty pool. It may be of an earlier release, or of the other database."""

from __future__ import annotations

import json
import os
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from caraway.errors import BadInput, Conflict
from scheduler import db
from scheduler.files import spool, spool_mark
from scheduler.maintenance import spool_check
from scheduler.maintenance.vitals import MISSED_AFTER_SECONDS
from scheduler.operations.backup import FORMAT, MANIFEST, Migrations, tables_after

_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, json.JSONDecodeError)


def restore(path: Path, keep_secrets: Callable[[dict[str, bytes]], None]) -> None:
    """Restore all of the backup or none of it, and never over a pool that is in use.

    `keep_secrets` is called before the tables are committed, since a second attempt would then be refused.
    The spool's mark is written first too: it tells whatever opens the pool next that this is a copy.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            migrations = _migrations_of(archive)
            secrets = {
                name: archive.read(entry) for name, entry in _entries_under(archive, "secrets/").items()
            }
            _require_empty()
            keep_secrets(secrets)
            last_of_each_app = sorted(dict(migrations).items())
            MigrationExecutor(connection).migrate(last_of_each_app)
            try:
                taken_at = json.loads(archive.read(MANIFEST))["at"]
                spool_mark.write(spool_mark.SpoolMark(restored_from=taken_at))
                _fill_spool(archive)
                with db.writing():
                    _fill_tables(archive, tables_after(migrations))
            except BaseException:
                for area in spool.area("").glob("*"):
                    shutil.rmtree(area, ignore_errors=True)
                spool.area(spool_mark.NAME).unlink(missing_ok=True)
                raise
    except _DAMAGED_ARCHIVE as error:
        raise BadInput(f"This is not a whole backup of Caraway ({error}).", file=str(path)) from None
    call_command("migrate", verbosity=0, skip_checks=True)
    spool_check.pair()


def _migrations_of(archive: zipfile.ZipFile) -> Migrations:
    manifest = json.loads(archive.read(MANIFEST))
    migrations = [(app, name) for app, name in manifest["migrations"]]
    if manifest["format"] != FORMAT or not set(migrations) <= MigrationLoader(None).graph.nodes.keys():
        raise BadInput(
            f"The backup is from Caraway {manifest['version']}. Restore it with that or a later one."
        )
    return migrations


def _entries_under(archive: zipfile.ZipFile, folder: str) -> dict[str, zipfile.ZipInfo]:
    entries = archive.infolist()
    return {
        entry.filename.removeprefix(folder): entry for entry in entries if entry.filename.startswith(folder)
    }


def _require_empty() -> None:
    with connection.cursor() as cursor:
        present = set(connection.introspection.table_names())
        for table in {"scheduler_user", "scheduler_machine"} & present:
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                raise Conflict("There is already a pool here. Restore into a new home, or an empty database.")
        # A running server would go on with its own secret key, and would delete restored files as unused
        if "scheduler_serverprocess" in present:
            recently = time.time() - MISSED_AFTER_SECONDS
            cursor.execute("SELECT name FROM scheduler_serverprocess WHERE seen_at > %s", [recently])
            if process := cursor.fetchone():
                raise Conflict(
                    f"A server process, {process[0]}, is using this database. Stop them all, wait "
                    f"{MISSED_AFTER_SECONDS} seconds, and restore before you start them again."
                )
    if any(path.name not in ("lost+found", spool_mark.NAME) for path in spool.area("").glob("*")):
        raise Conflict(f"The spool, {spool.area('')}, is not empty. Move its contents away first.")


def _fill_spool(archive: zipfile.ZipFile) -> None:
    for name, entry in _entries_under(archive, "spool/").items():
        path = spool.inside(spool.area(""), os.fsdecode(unquote_to_bytes(name)))
        if entry.is_dir():
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as source, path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            path.chmod(entry.external_attr >> 16 & 0o777)  # zip keeps the Unix mode in the high 16 bits
    os.sync()


def _fill_tables(archive: zipfile.ZipFile, tables: Mapping[str, type[models.Model]]) -> None:
    with connection.cursor() as cursor:
        for statement in connection.ops.sql_flush(no_style(), list(tables)):  # rows that migrations added
            cursor.execute(statement)
        for name, model in tables.items():
            _fill_table(archive, name, model)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)
    tables["scheduler_serverprocess"]._default_manager.all().delete()


def _fill_table(archive: zipfile.ZipFile, name: str, model: type[models.Model]) -> None:
    fields_by_name = {field.attname: field for field in model._meta.concrete_fields}
    with archive.open(f"tables/{name}") as file:
        fields = [fields_by_name[column] for column in json.loads(file.readline())]
        columns = [str(field.column) for field in fields]
        converters = [_converter(field) for field in fields]
        for lines in db.chunks(file, 5000):
            rows = [
                [convert(value) for convert, value in zip(converters, json.loads(line), strict=True)]
                for line in lines
            ]
            db.insert(model, columns, rows)


def _converter(field: models.Field[Any, Any]) -> Callable[[Any], Any]:
    """The function that turns a value read from JSON into one that `db.insert` takes for this field."""
    if isinstance(field, models.JSONField):
        return lambda value: None if value is None and field.null else db.as_json(value)
    if isinstance(field, models.DateField | models.UUIDField | models.DecimalField):
        return lambda value: field.get_db_prep_save(field.to_python(value), connection)
    return lambda value: value
