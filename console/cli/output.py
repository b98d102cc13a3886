"""Printing. Text from jobs and machines may be anyone's, so control characters are spelt out in octal."""

from __future__ import annotations

import re
import sys
import time

_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda found: f"\\{ord(found[0]) & 0xFF:03o}", text)


def one_line(text: object) -> str:
    """For a cell of a table, where a line break would pass for another row."""
    return str(text).replace("\n", " ").replace("\t", " ")


def say(text: str = "", end: str = "\n") -> None:
    sys.stdout.write(harmless(text) + end)


def complain(text: str) -> None:
    sys.stdout.flush()
    sys.stderr.write(harmless(text) + "\n")


def number(value: object) -> float:
    """Users can give most attributes any type; a table shows what is no number as zero."""
    return value if isinstance(value, int | float) and abs(value) < 1e15 else 0


def moment(epoch: object, unknown: str = "???") -> str:
    """As in `12/25 22:26`, always 11 wide."""
    if not number(epoch):
        return unknown.center(11)
    when = time.localtime(number(epoch))
    return f"{when.tm_mon:2}/{when.tm_mday:<2} {when.tm_hour:02}:{when.tm_min:02}"


def duration(seconds: object) -> str:
    """As in `  0+01:23:20`."""
    minutes, second = divmod(max(int(number(seconds)), 0), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24:3}+{hours % 24:02}:{minute:02}:{second:02}"
