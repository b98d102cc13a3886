"""Printing. Text from jobs and machines may be anyone's, so control characters are spelt out in octal."""

from __future__ import annotations

import sys
import time


def harmless(text: str) -> str:
    if one_line(text).isprintable():
        return text
    return text.translate({ord(each): f"\\{ord(each) & 0xFF:03o}" for each in set(text) if _is_control(each)})


def _is_control(character: str) -> bool:
    surrogate = "\ud800" <= character <= "\udfff"
    return character not in "\n\t" and (character < " " or "\x7f" <= character <= "\x9f" or surrogate)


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
