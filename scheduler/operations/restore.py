"""Filling an empty pool from a backup, of this release or an earlier one, and of either stack."""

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

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, json.JSONDecodeError)


def restore(path: Path, keep_secrets: Callable[[dict[str, bytes]], None]) -> None:
    """All of it or none, and never over a pool that is in use.

    The secrets go first: once the tables are committed, a second try would be refused. So does the
    spool's mark, by which whatever opens the pool next knows it for a copy.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            migrations = _migrations_of(archive)
            secrets = {name: archive.read(entry) for name, entry in _under(archive, "secrets/").items()}
            _require_empty()
            keep_secrets(secrets)
            MigrationExecutor(connection).migrate(sorted(dict(migrations).items()))
            try:
                spool_mark.write(spool_mark.SpoolMark(restored_from=json.loads(archive.read(MANIFEST))["at"]))
                _fill_spool(archive)
                with db.writing():
                    _fill_tables(archive, tables_after(migrations))
            except BaseException:
                for area in spool.area("").glob("*"):
                    shutil.rmtree(area, ignore_errors=True)
                spool.area(spool_mark.NAME).unlink(missing_ok=True)
                raise
    except _DAMAGE as error:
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


def _under(archive: zipfile.ZipFile, folder: str) -> dict[str, zipfile.ZipInfo]:
    entries = archive.infolist()
    return {it.filename.removeprefix(folder): it for it in entries if it.filename.startswith(folder)}


def _require_empty() -> None:
    with connection.cursor() as cursor:
        present = set(connection.introspection.table_names())
        for table in {"scheduler_user", "scheduler_machine"} & present:
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                raise Conflict("There is already a pool here. Restore into a new home, or an empty database.")
        if "scheduler_serverprocess" in present:  # one would keep its own secret key, and sweep the spool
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
    for name, entry in _under(archive, "spool/").items():
        path = spool.inside(spool.area(""), os.fsdecode(unquote_to_bytes(name)))
        (path if entry.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
        if not entry.is_dir():
            with archive.open(entry) as source, path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            path.chmod(entry.external_attr >> 16 & 0o777)
    os.sync()


def _fill_tables(archive: zipfile.ZipFile, tables: Mapping[str, type[models.Model]]) -> None:
    with connection.cursor() as cursor:
        for statement in connection.ops.sql_flush(no_style(), list(tables)):  # what `migrate` put there
            cursor.execute(statement)
        for name, model in tables.items():
            with archive.open(f"tables/{name}") as file:
                by_name = {field.attname: field for field in model._meta.concrete_fields}
                fields = [by_name[column] for column in json.loads(file.readline())]
                columns, readers = [str(field.column) for field in fields], [_reader(it) for it in fields]
                for lines in db.chunks(file, 5000):
                    rows = [
                        [read(it) for read, it in zip(readers, json.loads(line), strict=True)]
                        for line in lines
                    ]
                    db.insert(model, columns, rows)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)
    tables["scheduler_serverprocess"]._default_manager.all().delete()


def _reader(field: models.Field[Any, Any]) -> Callable[[Any], Any]:
    """From a value as JSON gave it to one that `database.insert` takes."""
    if isinstance(field, models.JSONField):
        return lambda value: None if value is None and field.null else db.as_json(value)
    if isinstance(field, models.DateField | models.UUIDField | models.DecimalField):
        return lambda value: field.get_db_prep_save(field.to_python(value), connection)
    return lambda value: value
