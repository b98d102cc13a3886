"""The axes that all charts share: round amounts up the side, and round times of the viewer's zone below."""

from __future__ import annotations

import math
from typing import NamedTuple

from console.common import text

_HOUR = 3600
_DAY = 86400
_FIRST_MONDAY = 4 * _DAY  # after the epoch
_MARGIN = 0.03  # of the width: a label that is nearer to either end would stick out
# The longest span, the seconds between its ticks, and how they are written. No more than a phone has room for
_TICKS = (
    (300, 60, "%H:%M"),
    (900, 180, "%H:%M"),
    (1800, 300, "%H:%M"),
    (_HOUR, 600, "%H:%M"),
    (6 * _HOUR, _HOUR, "%H:%M"),
    (_DAY, 4 * _HOUR, "%H:%M"),
    (7 * _DAY, _DAY, "%a"),
    (math.inf, 7 * _DAY, "%-d %b"),
)


class Tick(NamedTuple):
    position: str
    """A percentage of the width."""
    label: str


def round_top(highest: float) -> int:
    """An even, round number that is no less than the highest value."""
    magnitude = 10 ** max(math.floor(math.log10(max(highest, 1))) - 1, 0)
    steps = (2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100)
    return next(int(step * magnitude) for step in steps if step * magnitude >= highest - 1e-6)


def _utc_offset(moment: float) -> float:
    offset = text.local(moment).utcoffset()
    return offset.total_seconds() if offset else 0


def ticks(start: float, seconds: float) -> list[Tick]:
    """The round times in a span: whole minutes, hours, midnights or Mondays, as its length allows."""
    every, pattern = next((every, pattern) for longest, every, pattern in _TICKS if seconds <= longest)
    first = start + seconds * _MARGIN
    last = start + seconds * (1 - _MARGIN)
    moments = []
    for offset in {_utc_offset(first), _utc_offset(last)}:  # two, if the clocks change in between
        earliest = first + (_FIRST_MONDAY - first - offset) % every
        candidates = range(round(earliest), math.ceil(last), every)
        moments += [at for at in candidates if _utc_offset(at) == offset]
    return [Tick(f"{(at - start) / seconds:.2%}", format(text.local(at), pattern)) for at in sorted(moments)]


def period(start: float, end: float) -> str:
    """For a tooltip: Mon 4 Jan 12:00 to 12:30."""
    return f"{text.local(start):%a %-d %b %H:%M} to {text.local(end):%H:%M}"


def mean_text(mean: float) -> str:
    """A small mean keeps a decimal, so that some use does not read as none."""
    return f"{mean:,.0f}" if mean >= 10 else f"{mean:.1f}".removesuffix(".0")
