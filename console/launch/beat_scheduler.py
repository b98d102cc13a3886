"""The scheduler of Celery's beat, which decides when each periodic task is sent."""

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
    except db.Error:  # the sweep will meet it too, and report it
        db.connection.close()
        return False


def _seconds_between(entry: ScheduleEntry) -> float:
    return next(seconds for task, seconds in SECONDS_BETWEEN.items() if task.name == entry.task)


class BeatScheduler(Scheduler):
    _swept_at = float("-inf")

    @cached_property
    def _due_at(self) -> dict[str, float]:
        return {name: time.monotonic() + _seconds_between(entry) for name, entry in self.schedule.items()}

    def tick(self, *_: Any, **__: Any) -> float:
        """Send the next task that is due, or return the seconds until one is.

        This uses the monotonic clock. Celery's scheduler uses the time of day, and so sends nothing for as
        long as the clock was set back.
        """
        name = min(self._due_at, key=self._due_at.__getitem__)
        if (seconds := self._due_at[name] - time.monotonic()) > 0:
            return seconds
        entry = self.schedule[name]
        self._due_at[name] = time.monotonic() + _seconds_between(entry)
        self.apply_entry(entry, producer=self.producer)
        return 0

    def apply_entry(self, entry: ScheduleEntry, producer: Any = None) -> None:
        """Skip most sweeps while the pool is empty, since they are much of an idle server's work."""
        if entry.task == tasks.sweep.name:
            if time.monotonic() < self._swept_at + EMPTY_SWEEP_SECONDS and _pool_is_empty():
                return
            self._swept_at = time.monotonic()
        super().apply_entry(entry, producer)
