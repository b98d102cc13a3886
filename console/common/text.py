"""Amounts and times as people say them, and text that is safe to show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from django.utils import timezone

_UNIT_SECONDS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_TERMINAL_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL_SIGNS = (
    {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
    | dict.fromkeys(range(127, 160), 0xFFFD)
    | {ord("\r"): ord("\n")}
)
_LAST_MOMENT = 2.5e11  # a job may be deferred to any number, but dates end with the year 9999


def duration(seconds: float, units: int = 2) -> str:
    """A length of time in its largest unit and, by default, the next: 3 h 12 min."""
    if seconds < 1:
        return "under 1 s" if seconds > 0 else "0 s"
    fitting = [(unit, length) for unit, length in _UNIT_SECONDS if length <= seconds]
    rest = int(seconds)
    words = []
    for unit, length in fitting[:units]:
        amount, rest = divmod(rest, length)
        if amount:
            words.append(f"{amount:,} {unit}")
    return " ".join(words)


def relative(seconds_ago: float) -> str:
    if seconds_ago < -1:
        return f"in {duration(-seconds_ago)}"
    return "just now" if seconds_ago < 60 else f"{duration(seconds_ago, units=1)} ago"


def size(count: float) -> str:
    """Bytes, in powers of 1,024 as submit files count them."""
    for unit in ("B", "KB", "MB", "GB"):
        if abs(count) < 1024:
            decimals = 0 if count >= 100 else 1
            return f"{count:,.{decimals}f}".removesuffix(".0") + f" {unit}"
        count /= 1024
    return f"{count:,.1f}".removesuffix(".0") + " TB"


def local(moment: float) -> datetime:
    """A timestamp in the viewer's time zone."""
    return timezone.localtime(datetime.fromtimestamp(min(max(moment, 0), _LAST_MOMENT), UTC))


def exact(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S}"


def printable(text: str) -> str:
    """Without terminal escapes, and with a visible sign for each other control character."""
    if text.isprintable():
        return text
    return _TERMINAL_ESCAPE.sub("", text).replace("\r\n", "\n").translate(_CONTROL_SIGNS)


def as_on_terminal(text: str) -> str:
    """A program's output, made printable. Text that follows a carriage return replaces its line."""
    lines = _TERMINAL_ESCAPE.sub("", text).split("\n")
    return printable("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))


def first_few(names: Sequence[str], limit: int) -> str:
    """Up to `limit` names, and how many more there are: "a, b and 3 more"."""
    shown = ", ".join(names[:limit])
    more = len(names) - limit
    return f"{shown} and {more:,} more" if more > 0 else shown
