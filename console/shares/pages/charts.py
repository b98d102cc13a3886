"""A submitter's usage over time, as SVG paths on a grid of one unit a step and 100 units of height."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from console.common import chart_axes
from scheduler.accounts.real_priority import decayed
from scheduler.accounts.usage import Point


@dataclass(frozen=True)
class Chart:
    steps: int
    top: int
    """The number of cores at the chart's upper edge."""
    peak: float
    bars: str
    line: str


def chart(points: Sequence[Point], step: float, half_life: float, present: float) -> Chart:
    """Bars of cores held, and a line of real priority that ends at its `present` value."""
    priorities: dict[int, float] = {}
    for index, point in enumerate(points):
        if point.real_priority is not None:
            priorities[index] = point.real_priority
        elif index - 1 in priorities:  # it is recorded only while there is usage
            priorities[index] = decayed(priorities[index - 1], point.cores, step, half_life)
    priorities[len(points) - 1] = present
    peak = max(point.cores for point in points)
    top = chart_axes.round_top(max(peak, *priorities.values()))

    def height(cores: float) -> str:
        return f"{100 - 100 * cores / top:.1f}"

    bars = "".join(
        f"M{index}.1 100V{height(point.cores)}h.8V100z" for index, point in enumerate(points) if point.cores
    )
    corners = [f"{index + 0.5} {height(priority)}" for index, priority in priorities.items()]
    return Chart(len(points), top, peak, bars, f"M{corners[0]}L{'L'.join(corners)}")


def tooltips(points: Sequence[Point], since: float, step: float) -> list[str]:
    """What each step's bar says on hover."""
    tips = []
    for index, point in enumerate(points):
        start = since + index * step
        tips.append(
            f"{chart_axes.period(start, start + step)}: Cores held {chart_axes.mean_text(point.cores)}"
        )
    return tips
