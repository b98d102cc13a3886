"""How an attribute of a job's ad is computed from the job's columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from caraway.language.values import Value
from scheduler.models import Job


class Derived(NamedTuple):
    """An attribute computed from a job's columns. It is absent where `compute` gives None."""

    name: str
    columns: tuple[str, ...]
    compute: Callable[..., Value]

    def of(self, job: Job) -> Value:
        return self.compute(*[getattr(job, column) for column in self.columns])
