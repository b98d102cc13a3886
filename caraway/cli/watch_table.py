"""What condor_watch_q shows: a row and a bar for each group of jobs, and a summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from caraway.cli.job_status import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, UNKNOWN
from caraway.cli.output import one_line

ACTIVE = (IDLE, RUNNING, HELD, SUSPENDED)
_TITLES = {
    REMOVED: "REMOVED",
    UNKNOWN: "UNKNOWN",
    HELD: "HELD",
    SUSPENDED: "SUSPENDED",
    IDLE: "IDLE",
    RUNNING: "RUN",
    COMPLETED: "DONE",
}
_WORDS = {
    COMPLETED: "completed",
    REMOVED: "removed",
    UNKNOWN: "unknown",
    IDLE: "idle",
    RUNNING: "running",
    HELD: "held",
    SUSPENDED: "suspended",
}
_MARKS = {REMOVED: "!", UNKNOWN: "?", HELD: "!", SUSPENDED: "!", IDLE: "-", RUNNING: "=", COMPLETED: "#"}


class Group:
    """The jobs of one row: a count for each status, and the first and last that are active."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self.first = ""
        self.last = ""

    def add(self, job_id: str, status: int) -> None:
        self.counts[status] += 1
        if status in ACTIVE:
            self.first = self.first or job_id
            self.last = job_id

    def active_ids(self) -> str:
        return self.first if self.first == self.last else f"{self.first} ... {self.last}"


def table(title: str, groups: dict[str, Group], width: int | None) -> Iterator[str]:
    """The heading and a row for each group. Given a width, a progress bar fills the rest of each row."""
    present = {status for group in groups.values() for status in group.counts} | {IDLE, RUNNING, COMPLETED}
    statuses = [status for status in _TITLES if status in present]
    rows = [[title, *(_TITLES[status] for status in statuses), "TOTAL", "JOB_IDS"]]
    for name, group in groups.items():
        counts = [str(group.counts[status] or "-") for status in statuses]
        rows.append([one_line(name), *counts, str(group.counts.total()), group.active_ids()])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for (name, *counts, ids), row_group in zip(rows, [None, *groups.values()], strict=True):
        figures = (
            f"{count:>{room - 1}}".ljust(room) for count, room in zip(counts, widths[1:], strict=False)
        )
        line = "  ".join([name.ljust(widths[0]), *figures, ids.ljust(widths[-1])])
        room = (width or 0) - len(line) - 1
        yield f"{line} {bar(row_group.counts, room)}" if row_group and room >= 10 else line.rstrip()


def bar(counts: Counter[int], width: int) -> str:
    inside = max(width - 2, 1)
    cumulative = 0
    marks = ""
    for status, mark in _MARKS.items():
        cumulative += counts[status]
        marks = marks.ljust(round(inside * cumulative / (counts.total() or 1)), mark)
    return f"[{marks:{inside}}]"


def summary(counts: Counter[int], percentages: bool) -> str:
    total = counts.total()
    parts = [
        f"{counts[status] / total:.2%} {word}" if percentages else f"{counts[status]} {word}"
        for status, word in _WORDS.items()
        if counts[status]
    ]
    return f"Total: {total} jobs; {', '.join(parts)}"
