"""How an attribute of a job's ad is computed from the job's columns."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

from caraway.language.values import Value
from scheduler.models import Job


class Derived:
    """An attribute computed from a job's columns. It is absent where `compute` gives None."""

    def __init__(self, name: str, columns: tuple[str, ...], compute: Callable[..., Value]) -> None:
        self.name = name
        self.columns = columns
        self.compute = compute
        self._read = attrgetter(*columns)
        self._reads_many = len(columns) > 1

    def of(self, job: Job) -> Value:
        found = self._read(job)
        return self.compute(*found) if self._reads_many else self.compute(found)
