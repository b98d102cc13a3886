"""Finds what a user probably did not mean: misspelt commands, curly quotes, lines after the last `queue`."""

from __future__ import annotations

import re
from functools import lru_cache

from caraway.errors import BadInput
from caraway.language.lookalikes import UNSEEN, refuse_lookalikes
from caraway.language.prose import excerpt
from caraway.language.submit.commands.table import COMMANDS, SPELLINGS, is_command
from caraway.language.submit.description import Setting
from caraway.language.submit.limits import MAX_WARNINGS

_USE = re.compile(r"(?:\$[A-Za-z_]*\(|\bdefined\s)([^$()]*)", re.IGNORECASE)
_WORD = re.compile(r"[\w.]+")
_CURLY = re.compile("[\u2018\u2019\u201c\u201d]")
_UNSEEN_AT_AN_END = f"^{UNSEEN}|{UNSEEN}$"  # where copying from a web page leaves one


def likely_spelling(name: str, cutoff: float = 0.8) -> str | None:
    """The submit command whose name is closest to this one, if any is close."""
    return _closest_command(name.lower()[:80], cutoff)


@lru_cache(1024)  # every node of a DAG brings the same variables
def _closest_command(name: str, cutoff: float) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(name, COMMANDS, 1, cutoff)), None)


class Proofreader:
    """Collects the warnings of one description as it is read."""

    def __init__(self) -> None:
        self._warnings: dict[str, None] = {}
        self._used: set[str] = set()
        self._macros: dict[str, Setting] = {}

    def warn(self, cause: str, line: int | None = None, file: str | None = None) -> None:
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings[str(BadInput(cause, line, file))] = None

    def note_uses(self, text: str) -> None:
        """Record the macros that the text refers to, so that they are not reported as unused."""
        for use in _USE.finditer(text):
            self._used.update(_WORD.findall(use[1].lower()))

    def check(self, setting: Setting) -> None:
        key = setting.name.lower()
        if not is_command(key):
            self._macros.setdefault(key, setting)
        if key not in SPELLINGS:
            return
        refuse_lookalikes(setting.value, f"the value of {setting.name}", _UNSEEN_AT_AN_END)
        if curly := _CURLY.search(setting.value):
            cause = f"{setting.name} holds a curly quote ({curly[0]}), which does not quote anything."
            if curly.start() == 0:
                raise BadInput(f"{cause} Type straight quotes instead.")
            self.warn(f"{cause} The job gets it as it is.", setting.line, setting.file)

    def finish(self, after_last_queue: list[Setting], jobs: int, warn_unused: bool) -> list[str]:
        """Add the warnings that need the whole description, and return them all."""
        if not jobs:
            self.warn("Every queue statement is empty, so no jobs were queued.")
        for name, _, line, file in after_last_queue:
            if is_command(name.lower()):
                self.warn(
                    f"{excerpt(name)} comes after the last queue statement, so no job has it.", line, file
                )
        unused = [setting for key, setting in self._macros.items() if warn_unused and key not in self._used]
        for name, value, line, file in unused[:MAX_WARNINGS]:
            spelling = likely_spelling(name)
            if spelling or line:  # a workflow gives every node the same variables, whichever it uses
                hint = f"Did you mean {spelling}?" if spelling else "Is it a typo?"
                self.warn(f"the line '{excerpt(f'{name} = {value}')}' was unused. {hint}", line, file)
        return list(self._warnings)
