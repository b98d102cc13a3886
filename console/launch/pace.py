"""When the beat sends each periodic task."""

from __future__ import annotations

import time
from functools import cached_property
from typing import Any

from celery.beat import ScheduleEntry, Scheduler
from django import db

from console.celery import SECONDS_BETWEEN
from scheduler import tasks
from scheduler.compiled_queries.pool import any_unfinished_submission
from scheduler.models import AttachedPool

EMPTY_SWEEP_SECONDS = 10


def _pool_is_empty() -> bool:
    try:
        return not (any_unfinished_submission() or AttachedPool.objects.exists())
    except db.Error:  # which the sweep will report
        db.connection.close()
        return False


def _seconds_between(entry: ScheduleEntry) -> float:
    return next(seconds for task, seconds in SECONDS_BETWEEN.items() if task.name == entry.task)


class Pace(Scheduler):
    _swept_at = float("-inf")

    @cached_property
    def _due_at(self) -> dict[str, float]:
        return {name: time.monotonic() + _seconds_between(entry) for name, entry in self.schedule.items()}

    def tick(self, *_: Any, **__: Any) -> float:
        """Send the next task that is due, or give the seconds until one is.

        Celery's own goes by the time of day, and sends nothing for as long as the clock was set back.
        """
        name = min(self._due_at, key=self._due_at.__getitem__)
        if (seconds := self._due_at[name] - time.monotonic()) > 0:
            return seconds
        entry = self.schedule[name]
        self._due_at[name] = time.monotonic() + _seconds_between(entry)
        self.apply_entry(entry, producer=self.producer)
        return 0

    def apply_entry(self, entry: ScheduleEntry, producer: Any = None) -> None:
        """With no job to keep the time for, most sweeps are left out, since they are much of the work."""
        if entry.task == tasks.sweep.name:
            if time.monotonic() < self._swept_at + EMPTY_SWEEP_SECONDS and _pool_is_empty():
                return
            self._swept_at = time.monotonic()
        super().apply_entry(entry, producer)
