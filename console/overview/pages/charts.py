"""Line charts for overview/_chart.html. They are plain SVG, which the stylesheet colours in either theme."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from console.common import text

WIDTH, HEIGHT = 1000, 100  # of the viewBox, which is stretched to fit
_TIPS = 40


@dataclass(frozen=True)
class Series:
    label: str
    state: str
    """Whose colour and dashes it takes."""
    values: Sequence[float]
    filled: bool = False


@dataclass(frozen=True)
class Chart:
    lines: list[tuple[Series, str, str]]
    """Each series with the path of its line and that of the area under it."""
    top: int
    times: list[str]
    tips: SafeString
    """Strips that tell their values on hover."""
    summary: str

    @property
    def half(self) -> int:
        return self.top // 2


def _round_top(highest: float) -> int:
    """An even, round number that is no less than the highest value."""
    magnitude = 10 ** max(math.floor(math.log10(max(highest, 1))) - 1, 0)
    steps = (2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100)
    return next(int(step * magnitude) for step in steps if step * magnitude >= highest)


def _stretches(times: Sequence[float], gap: float) -> list[range]:
    """A line is broken where the server took no samples."""
    breaks = [0, *(at for at in range(1, len(times)) if times[at] - times[at - 1] > gap), len(times)]
    return [range(start, end) for start, end in pairwise(breaks)]


def chart(times: Sequence[float], series: Sequence[Series], start: float, gap: float) -> Chart:
    """From `start` to the last of the times, of which there is at least one."""
    top, seconds = _round_top(max(max(each.values) for each in series)), times[-1] - start
    xs = [round((at - start) / seconds * WIDTH) for at in times]
    stretches, lines = _stretches(times, gap), []
    for each in series:
        line = area = ""
        for stretch in stretches:
            points = " ".join([f"{xs[at]},{HEIGHT - each.values[at] / top * HEIGHT:.1f}" for at in stretch])
            line += f"M{points}h0"
            area += f"M{xs[stretch[0]]},{HEIGHT} {points}V{HEIGHT}Z" if each.filled else ""
        lines.append((each, line, area))
    pattern = "%H:%M" if seconds <= 86400 else "%a %H:%M" if seconds <= 7 * 86400 else "%-d %b"

    def values_at(at: int) -> str:
        return ", ".join(f"{each.label} {each.values[at]:,.0f}" for each in series)

    places = range(0, len(times), math.ceil(len(times) / _TIPS))
    edges = [*(xs[at] for at in places), WIDTH]
    tips = [
        (left, right - left, f"{text.local(times[at]):%-d %b %H:%M}: {values_at(at)}")
        for at, left, right in zip(places, edges, edges[1:], strict=False)
    ]
    strips = format_html_join("", '<rect x="{}" width="{}" height="100%"><title>{}</title></rect>', tips)
    peaks = ", ".join(f"{each.label} {max(each.values):,.0f}" for each in series)
    labels = [format(text.local(start + seconds * share), pattern) for share in (0, 0.5)]
    return Chart(lines, top, [*labels, "now"], strips, f"Now: {values_at(-1)}. At most: {peaks}.")
