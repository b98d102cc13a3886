"""What marks a job as interactive, and how its time limit is written."""

from __future__ import annotations

import re
from collections.abc import Mapping

from caraway.errors import BadInput
from caraway.language.prose import excerpt

TIME_LIMIT = "InteractiveTimeLimit"  # seconds from its start
END_REASON = "InteractiveEndReason"  # why it was ended, unless its own program exited
FOR_A_COMMAND = "InteractiveShell"  # a command holds its shell, so it ends once no terminal is attached
WAITING_SCRIPT = "trap 'exit 0' TERM; while :; do sleep 3600 & wait; done"
"""For /bin/sh: the program of a job that only holds a slot for its terminals."""

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_WITH_UNITS = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([dhms])", re.ASCII)
_AS_A_CLOCK = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d)", re.ASCII)


def is_interactive(ad: Mapping[str, str]) -> bool:
    """For an ad keyed by lower-case name. An expression does not count, since its value could change."""
    return ad.get("interactivejob", "").lower() == "true"


def parse_duration(text: str) -> int:
    """The seconds in 90m, 2h, 1h30m or 1:30:00. A bare number is refused: systems differ on its unit."""
    plain = text.replace(" ", "").lower()
    seconds = 0.0
    if clock := _AS_A_CLOCK.fullmatch(plain):
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    elif not _WITH_UNITS.sub("", plain):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in _WITH_UNITS.findall(plain))
    if seconds < 1:
        raise BadInput(f"{excerpt(text)!r} is not a length of time such as 90m, 2h or 1:30:00.")
    return int(seconds)


def in_words(seconds: float) -> str:
    """A length of time in its two largest units, such as "2 h 30 min"."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min")] if hours else [(minutes, "min"), (seconds, "s")]
    return " ".join(f"{number} {unit}" for number, unit in parts if number) or "0 s"


def roughly(seconds: float) -> str:
    """A time that is running out, in words: to the minute, until little is left."""
    return in_words(seconds if seconds < 90 else round(seconds / 60) * 60)
