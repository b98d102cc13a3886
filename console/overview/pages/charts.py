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
_MAX_TOOLTIPS = 40


@dataclass(frozen=True)
class Series:
    label: str
    state: str
    """The job state whose colour and dashes it takes."""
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
    """The ranges of indexes with no gap longer than `gap`. A line breaks where no samples were taken."""
    breaks = [0, *(at for at in range(1, len(times)) if times[at] - times[at - 1] > gap), len(times)]
    return [range(start, end) for start, end in pairwise(breaks)]


def _paths(series: Series, xs: list[int], stretches: list[range], top: int) -> tuple[str, str]:
    """The SVG paths of a series' line and, if it is filled, of the area under it."""
    line = area = ""
    for stretch in stretches:
        points = " ".join([f"{xs[i]},{HEIGHT - series.values[i] / top * HEIGHT:.1f}" for i in stretch])
        line += f"M{points}h0"  # h0 makes a lone point visible
        if series.filled:
            area += f"M{xs[stretch[0]]},{HEIGHT} {points}V{HEIGHT}Z"
    return line, area


def _values_at(series: Sequence[Series], index: int) -> str:
    return ", ".join(f"{each.label} {each.values[index]:,.0f}" for each in series)


def _tooltips(times: Sequence[float], series: Sequence[Series], xs: list[int]) -> SafeString:
    indexes = range(0, len(times), math.ceil(len(times) / _MAX_TOOLTIPS))
    edges = [*(xs[index] for index in indexes), WIDTH]
    strips = [
        (left, right - left, f"{text.local(times[index]):%-d %b %H:%M}: {_values_at(series, index)}")
        for index, (left, right) in zip(indexes, pairwise(edges), strict=True)
    ]
    return format_html_join("", '<rect x="{}" width="{}" height="100%"><title>{}</title></rect>', strips)


def _time_labels(start: float, seconds: float) -> list[str]:
    if seconds <= 86400:
        pattern = "%H:%M"
    elif seconds <= 7 * 86400:
        pattern = "%a %H:%M"
    else:
        pattern = "%-d %b"
    return [format(text.local(start), pattern), format(text.local(start + seconds / 2), pattern), "now"]


def chart(times: Sequence[float], series: Sequence[Series], start: float, gap: float) -> Chart:
    """A chart from `start` to the last of the times, of which there is at least one."""
    top = _round_top(max(max(each.values) for each in series))
    seconds = times[-1] - start
    xs = [round((at - start) / seconds * WIDTH) for at in times]
    stretches = _stretches(times, gap)
    lines = [(each, *_paths(each, xs, stretches, top)) for each in series]
    peaks = ", ".join(f"{each.label} {max(each.values):,.0f}" for each in series)
    summary = f"Now: {_values_at(series, -1)}. At most: {peaks}."
    return Chart(lines, top, _time_labels(start, seconds), _tooltips(times, series, xs), summary)
