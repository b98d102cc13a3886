"""A line of Needs attention, and the window through which the lines of one kind are read."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db.models import QuerySet

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    state: str
    """The job state whose colour and icon it takes."""
    title: str
    url: str
    detail: str = ""
    action: str = ""
    action_url: str = ""
    """The address of the dialog that the action opens."""
    link: str = ""
    link_url: str = ""
    """The page of another way out, which is offered beside the action."""
    dismiss_url: str = ""
    kind: str = ""
    more: int = 0
    """For the line that stands for the rest of its kind: how many those are."""

    @property
    def key(self) -> int:
        """An id that stays the same between pushes, so a button under the pointer never changes entry."""
        return zlib.crc32(f"{self.kind} {self.url}".encode())


@dataclass
class Window:
    """The part of a list that is shown. Only that part is put into words, which may take queries."""

    size: int
    start: int = 0
    more: int = 0
    """How many come after it, once `cut` has been called."""

    @property
    def end(self) -> int:
        return self.start + self.size

    def cut(self, rows: Sequence[T] | QuerySet[Any, T]) -> list[T]:
        found = list(rows[self.start : self.end + 1])
        if len(found) > self.size:
            total = len(rows) if isinstance(rows, Sequence) else rows.count()
            self.more = max(total - self.end, 1)  # some may have gone between the two queries
        return found[: self.size]
