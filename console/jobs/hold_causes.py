"""The value of the jobs table's `cause` filter that selects held jobs."""

from __future__ import annotations

from typing import NamedTuple

from django.db.models import Q

from scheduler.jobs import reasons

PATTERN = r"\d{1,9}\.-?\d{1,10}(\.[^\s()]{1,150})?"


class HoldCause(NamedTuple):
    """Written as CODE.SUBCODE, or as CODE.SUBCODE.USER for the holds that one user asked for."""

    code: int
    subcode: int
    holder: str = ""

    @classmethod
    def parse(cls, text: str) -> HoldCause:
        """The text must match PATTERN."""
        code, subcode, *holder = text.split(".", 2)
        return cls(int(code), int(subcode), *holder)

    def __str__(self) -> str:
        return f"{self.code}.{self.subcode}" + (f".{self.holder}" if self.holder else "")

    def as_filter(self, *, mirrored: bool) -> Q:
        by_holder = reasons.held_by(self.holder, mirrored=mirrored) if self.holder else Q()
        return Q(hold_code=self.code, hold_subcode=self.subcode) & by_holder
