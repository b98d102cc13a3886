"""Stops a running server process from using a database that does not belong with its spool.

Each new connection is verified, and a thread verifies the database every second, in case it was overwritten.
During a mismatch every query fails as if the database were down, so requests, tasks and agents all wait.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.models.signals import post_save

from caraway.errors import CarawayError
from scheduler import db as database
from scheduler.files import spool
from scheduler.maintenance import spool_check
from scheduler.maintenance.spool_check import Mismatch

log = logging.getLogger(__name__)

EVERY_SECONDS = 1

_started = threading.Event()
_watcher = threading.local()
_mismatch: Mismatch | None = None


def start(records_progress: bool) -> None:
    """Verify the database, and keep verifying it. Raises Mismatch, but not if the database is only down.

    With `records_progress`, this process also keeps the latest event id in the spool's mark up to date.
    """
    try:
        spool_check.verify()
        spool_check.pair()
    except db.Error as error:
        log.warning("Cannot use the database yet: %s", error)
    db.connection.close()
    connection_created.connect(_verify_connection)
    for model in spool_check.NAMED_BY_ID.values():
        post_save.connect(_require_new_id, model)
    _started.set()
    threading.Thread(target=_keep_watching, args=[records_progress], name="guard", daemon=True).start()


def verify_now() -> None:
    """Raise Mismatch unless they belong together. Call before deleting files that have no row."""
    if _started.is_set():
        spool_check.verify()


def record_last_progress() -> None:
    with suppress(db.Error, CarawayError, OSError):  # the watching thread logs these
        spool_check.recheck(records_progress=True)


def _verify_connection(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if getattr(_watcher, "is_this_thread", False):
        return
    if _refuse_during_mismatch not in connection.execute_wrappers:
        connection.execute_wrappers.append(_refuse_during_mismatch)
    try:
        spool_check.verify()
    except db.Error:
        connection.close()
        raise
    except (OSError, CarawayError) as error:
        connection.close()
        raise db.OperationalError(error) from None


def _refuse_during_mismatch(
    execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]
) -> Any:
    if mismatch := _mismatch:
        if database.on_postgresql():  # where the next connection may lead to another server
            context["connection"].close()
        raise db.OperationalError(mismatch)
    return execute(sql, params, many, context)


def _require_new_id(
    sender: type[db.models.Model], instance: db.models.Model, created: bool, **_: Any
) -> None:
    """An overwritten database may go unnoticed for a second, in which it must not reuse a folder's id."""
    for area, model in spool_check.NAMED_BY_ID.items():
        if created and sender is model and (folder := spool.area(area) / str(instance.pk)).exists():
            raise db.OperationalError(f"The database gave out the id of {folder} again: it is an older copy.")


def _folders_changed_at() -> list[int]:
    folders = map(spool.area, spool_check.NAMED_BY_ID)
    return [folder.stat().st_mtime_ns for folder in folders if folder.exists()]


def _keep_watching(records_progress: bool) -> None:
    global _mismatch
    _watcher.is_this_thread = True
    last_error = ""
    listed_at: list[int] = []
    while True:
        try:
            changed_at = _folders_changed_at()
            if changed_at != listed_at or db.connection.connection is None:
                spool_check.verify()
                listed_at = changed_at
            spool_check.recheck(records_progress)
        except (db.Error, CarawayError, OSError) as error:
            if isinstance(error, Mismatch):
                _mismatch = error
            if str(error) != last_error:
                log.error("%s", error)
            last_error = str(error)
            db.connection.close()
        else:
            if _mismatch:
                log.warning("The database and the spool belong together again.")
            _mismatch = None
            last_error = ""
        time.sleep(EVERY_SECONDS)
