"""Heartbeats of server processes. Each writes one every few seconds, so the others can see it is gone."""

from __future__ import annotations

import logging
import os
import socket
import threading
import time

from django.db import Error, connection
from django.db.models import QuerySet

from caraway import __version__, clock
from scheduler import clock_steps, db
from scheduler.maintenance import timings
from scheduler.models import ServerProcess

log = logging.getLogger(__name__)

WEB = "web"
BEAT = "beat"
EVERY_SECONDS = 5
MISSED_AFTER_SECONDS = 20
FROZEN_AFTER_SECONDS = 30
_FORGOTTEN_AFTER_SECONDS = 7 * 86400

_roles: list[str] = []
_began = clock.steady_time()
_new_role = threading.Event()
_reporter = threading.Lock()


def add_role(role: str) -> None:
    """Report this role in the process's heartbeats: WEB, BEAT, or the name of a queue that it serves."""
    clock_steps.watch()
    _roles.append(role)
    _new_role.set()
    if _reporter.acquire(blocking=False):
        threading.Thread(target=_keep_reporting, name="vitals", daemon=True).start()
        if db.on_postgresql():
            threading.Thread(target=_watch_the_writer, name="watchdog", daemon=True).start()


def _watch_the_writer() -> None:
    """End the transaction of a process that froze with the writer's lock, which would stop the pool."""
    while True:
        time.sleep(EVERY_SECONDS)
        try:
            if db.end_frozen_writer(FROZEN_AFTER_SECONDS):
                log.warning("Rolled back a change whose process was silent for %s s.", FROZEN_AFTER_SECONDS)
        except Error:  # which the reporting thread logs
            connection.close()


def _keep_reporting() -> None:
    while True:
        _new_role.clear()
        try:
            report(f"{os.getpid()}@{socket.gethostname()}", sorted(_roles))
        except Error as error:
            log.warning("Cannot reach the database: %s", error)
            connection.close()
        _new_role.wait(EVERY_SECONDS)


def report(name: str, roles: list[str]) -> None:
    with db.writing():
        now = time.time()
        started_at = now - (clock.steady_time() - _began)
        columns = {"roles": roles, "version": __version__, "started_at": started_at, "seen_at": now}
        if not ServerProcess.objects.filter(name=name).update(**columns):
            ServerProcess.objects.filter(seen_at__lt=now - _FORGOTTEN_AFTER_SECONDS).delete()
            ServerProcess.objects.create(name=name, **columns)
        timings.save_task_timings()


def alive() -> QuerySet[ServerProcess]:
    return ServerProcess.objects.filter(seen_at__gt=time.time() - MISSED_AFTER_SECONDS).order_by("name")
