"""Printing. Text from jobs and machines may be anyone's, so control characters are escaped."""

from __future__ import annotations

import os
import sys
import time

from caraway import HTCONDOR_DATE, HTCONDOR_VERSION, __version__


def escape_controls(text: str) -> str:
    """The text with each control character, other than a line break or a tab, written in octal."""
    if one_line(text).isprintable():
        return text
    codes = [ord(character) for character in set(text) if _is_control(character)]
    return text.translate({code: f"\\{code & 0xFF:03o}" for code in codes})


def _is_control(character: str) -> bool:
    surrogate = "\ud800" <= character <= "\udfff"
    return character not in "\n\t" and (character < " " or "\x7f" <= character <= "\x9f" or surrogate)


def one_line(text: object) -> str:
    """The text without line breaks and tabs. In a table, a line break could forge another row."""
    return str(text).replace("\n", " ").replace("\t", " ")


def print_stdout(text: str = "", end: str = "\n") -> None:
    sys.stdout.write(escape_controls(text) + end)


def print_stderr(text: str) -> None:
    sys.stdout.flush()
    sys.stderr.write(escape_controls(text) + "\n")


def version_text() -> str:
    """The two lines of condor_version, and of any command's -version."""
    system = os.uname()
    version = ".".join(map(str, HTCONDOR_VERSION))
    return (
        f"$CondorVersion: {version} {HTCONDOR_DATE} BuildID: Caraway-{__version__} $\n"
        f"$CondorPlatform: {system.machine.upper()}-{system.sysname} $"
    )


def as_number(value: object) -> float:
    """The value if it is a number of sensible size, or else 0. Users can give most attributes any type."""
    return value if isinstance(value, int | float) and abs(value) < 1e15 else 0


def format_time(epoch: object, unknown: str = "???") -> str:
    """A Unix time as `12/25 22:26`, always 11 characters wide."""
    if not as_number(epoch):
        return unknown.center(11)
    when = time.localtime(as_number(epoch))
    return f"{when.tm_mon:2}/{when.tm_mday:<2} {when.tm_hour:02}:{when.tm_min:02}"


def format_duration(seconds: object) -> str:
    """A number of seconds as `  0+01:23:20`."""
    minutes, second = divmod(max(int(as_number(seconds)), 0), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24:3}+{hours % 24:02}:{minute:02}:{second:02}"
