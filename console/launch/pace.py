"""When the beat sends each periodic task."""

from __future__ import annotations

import time
from typing import Any

from celery.beat import ScheduleEntry, Scheduler
from django import db

from scheduler import tasks
from scheduler.models import AttachedPool, Submission
from scheduler.prepared import exists

EMPTY_SWEEP_SECONDS = 10

_any_unfinished = exists(Submission.objects.unfinished)
_any_attached = exists(AttachedPool.objects.all)


def _pool_is_empty() -> bool:
    try:
        return not (_any_unfinished() or _any_attached())
    except db.Error:  # which the sweep will report
        db.connection.close()
        return False


class Pace(Scheduler):
    _swept_at = float("-inf")

    def adjust(self, n: float, drift: float = 0) -> float:
        """Celery's own wakes 10 ms before each task, and spins until it is due."""
        return n

    def apply_entry(self, entry: ScheduleEntry, producer: Any = None) -> None:
        """With no job to keep the time for, most sweeps are left out, since they are much of the work."""
        if entry.task == tasks.sweep.name:
            if time.monotonic() < self._swept_at + EMPTY_SWEEP_SECONDS and _pool_is_empty():
                return
            self._swept_at = time.monotonic()
        super().apply_entry(entry, producer)
