"""Line charts for overview/_chart.html. They are plain SVG, which the stylesheet colours in either theme."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import fmean

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from console.common import chart_axes
from scheduler.maintenance.samples import Span

WIDTH, HEIGHT = 1000, 100  # of the viewBox, which is stretched to fit
_SAMPLES_IN_A_TOOLTIP = 6
_SHORTEST_GAP_SECONDS = 60  # a reading may be this late on a busy server
_YOUNG_POOLS_MINUTES = (5, 15, 30)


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
    ticks: list[chart_axes.Tick]
    tips: SafeString
    """Strips that tell their means on hover."""
    summary: str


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


def _means(series: Sequence[Series], indexes: Sequence[int]) -> str:
    means = ((each.label, fmean([each.values[index] for index in indexes])) for each in series)
    return ", ".join(f"{label} {chart_axes.mean_text(mean)}" for label, mean in means)


def _x(at: float, now: float, span: Span) -> int:
    return max(round(WIDTH - (now - at) / span.seconds * WIDTH), 0)


def _tooltips(
    times: Sequence[float], series: Sequence[Series], stretches: list[range], span: Span
) -> SafeString:
    """A strip for each few samples, which covers only the time that they do."""
    now = times[-1]
    strips = []
    for stretch in stretches:
        for _, group in groupby(stretch, lambda index: times[index] // (_SAMPLES_IN_A_TOOLTIP * span.step)):
            indexes = list(group)
            start = times[indexes[0]]
            end = min(times[indexes[-1]] + span.step, now)
            left = _x(start, now, span)
            tip = f"{chart_axes.period(start, end)}: {_means(series, indexes)}"
            strips.append((left, _x(end, now, span) - left, tip))
    return format_html_join("", '<rect x="{}" width="{}" height="100%"><title>{}</title></rect>', strips)


def narrowed(span: Span, age: float) -> Span:
    """The hour, cut down to the minutes that a young pool has samples for. Longer spans are shown whole."""
    fitting = [60 * minutes for minutes in _YOUNG_POOLS_MINUTES if age <= 60 * minutes]
    return span._replace(seconds=fitting[0]) if fitting and span.seconds <= 3600 else span


def chart(times: Sequence[float], series: Sequence[Series], span: Span) -> Chart:
    """A chart of the span that ends at the last of the times, of which there is at least one."""
    now = times[-1]
    top = chart_axes.round_top(max(max(each.values) for each in series))
    xs = [_x(at, now, span) for at in times]
    stretches = _stretches(times, max(1.5 * span.step, _SHORTEST_GAP_SECONDS))
    lines = [(each, *_paths(each, xs, stretches, top)) for each in series]
    peaks = ", ".join(f"{each.label} {chart_axes.mean_text(max(each.values))}" for each in series)
    summary = f"Now: {_means(series, [-1])}. At most: {peaks}."
    ticks = chart_axes.ticks(now - span.seconds, span.seconds)
    return Chart(lines, top, ticks, _tooltips(times, series, stretches, span), summary)
