"""What an action on many jobs has done so far."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field

from scheduler import clock_steps, db
from scheduler.models import BulkAction

KEPT_SECONDS = 7 * 24 * 3600


@dataclass
class Outcome:
    matched: int = 0
    changed: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """How many jobs were left unchanged, by the reason why."""

    def __add__(self, other: Outcome) -> Outcome:
        return Outcome(
            self.matched + other.matched, self.changed + other.changed, self.skipped + other.skipped
        )


class Progress:
    """The progress of an action that begins and ends within one request."""

    def __init__(self) -> None:
        self._outcome = Outcome()

    def outcome(self) -> Outcome:
        return self._outcome

    def remaining(self, keys: list[int]) -> list[int]:
        """Those of the jobs that have yet to be dealt with."""
        return keys

    def record(self, keys: list[int], done: Outcome) -> None:
        self._outcome += done


class SavedProgress(Progress):
    """Progress that is kept in the database, for an action that goes from the newest job to the oldest.

    A request whose answer was lost can then be repeated, even while the first is still at work or after a
    restart, and no job is changed or counted twice.
    """

    def __init__(self, key: str) -> None:
        self._key = key

    def _row(self) -> BulkAction | None:
        return BulkAction.objects.filter(key=self._key).first()

    def outcome(self) -> Outcome:
        row = self._row()
        return Outcome(row.matched, row.changed, Counter(row.skipped)) if row else Outcome()

    def remaining(self, keys: list[int]) -> list[int]:
        row = self._row()
        return [key for key in keys if key < row.last_job_key] if row else keys

    def record(self, keys: list[int], done: Outcome) -> None:
        with db.writing():
            if not self.remaining(keys):
                return
            total = self.outcome() + done
            columns = {"last_job_key": min(keys), "updated_at": time.time(), **vars(total)}
            BulkAction.objects.update_or_create(key=self._key, defaults=columns)


def forget_old() -> None:
    with db.writing():
        BulkAction.objects.filter(updated_at__lt=clock_steps.ago(KEPT_SECONDS)).delete()
