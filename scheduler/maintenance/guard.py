"""Keeps a running server process off a database that is not its spool's.

Each new connection is verified, and the database is verified again every second, in case it was overwritten.
While it is wrong every query fails as if it were down, so that requests, tasks and agents all wait.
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


def start(notes_progress: bool) -> None:
    """Raises Mismatch. A database that is down or lacks tables is no reason not to start."""
    try:
        spool_check.verify()
        spool_check.pair()
    except db.Error as error:
        log.warning("Cannot use the database yet: %s", error)
    db.connection.close()
    connection_created.connect(_admit)
    for model in spool_check.NAMED_BY_ID.values():
        post_save.connect(_require_new_id, model)
    _started.set()
    threading.Thread(target=_keep_watching, args=[notes_progress], name="guard", daemon=True).start()


def verify_now() -> None:
    """Before deleting what the database has no record of."""
    if _started.is_set():
        spool_check.verify()


def note_last_progress() -> None:
    with suppress(db.Error, CarawayError, OSError):  # which the watcher has logged
        spool_check.keep_up(notes_progress=True)


def _admit(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if getattr(_watcher, "is_this_thread", False):
        return
    if _refuse not in connection.execute_wrappers:
        connection.execute_wrappers.append(_refuse)
    try:
        spool_check.verify()
    except db.Error:
        connection.close()
        raise
    except (OSError, CarawayError) as error:
        connection.close()
        raise db.OperationalError(error) from None


def _refuse(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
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


def _keep_watching(notes_progress: bool) -> None:
    global _mismatch
    _watcher.is_this_thread = True
    last_trouble, listed_at = "", list[int]()
    while True:
        try:
            if (changed_at := _folders_changed_at()) != listed_at or db.connection.connection is None:
                spool_check.verify()
                listed_at = changed_at
            spool_check.keep_up(notes_progress)
        except (db.Error, CarawayError, OSError) as error:
            if isinstance(error, Mismatch):
                _mismatch = error
            if str(error) != last_trouble:
                log.error("%s", error)
            last_trouble = str(error)
            db.connection.close()
        else:
            if _mismatch:
                log.warning("The database and the spool belong together again.")
            _mismatch, last_trouble = None, ""
        time.sleep(EVERY_SECONDS)
