"""`if`, `elif`, `else` and `endif`, as configuration files and submit files both have them.

Each language tests its own conditions, since their macros differ.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from caraway import HTCONDOR_VERSION
from caraway.errors import BadInput

_REST_OF_A_NAME = r"[^\s(!#]|\s*@?=(?!=)"  # after `if`, this makes it a name: `iffy = 1`, `if = 1`
_CONDITIONAL = re.compile(rf"(if|elif|else\s+if|else|endif)(?!{_REST_OF_A_NAME})\s*(.*)", re.IGNORECASE)
_VERSION = re.compile(r"version\s*([<>=!]=|[<>=])\s*(\d{1,9}(?:\.\d{1,9}){0,2})", re.IGNORECASE)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


class Conditional(NamedTuple):
    """One `if`, `elif`, `else` or `endif` line: its keyword in lower case, and the text after it."""

    word: str
    rest: str

    @property
    def has_condition(self) -> bool:
        return self.word not in ("else", "endif")


def conditional(line: str) -> Conditional | None:
    """The line as a Conditional, or None if it is another kind of line."""
    found = _CONDITIONAL.fullmatch(line)
    return Conditional(found[1].lower(), found[2]) if found else None


def version_holds(condition: str) -> bool | None:
    """The truth of a condition such as `version >= 9.0`, or None if it is of another kind."""
    if not (found := _VERSION.fullmatch(condition)):
        return None
    wanted = tuple(map(int, found[2].split(".")))
    return bool(_COMPARISONS[found[1]](HTCONDOR_VERSION[: len(wanted)], wanted))


class _Branch:
    def __init__(self, line: int, settled: bool) -> None:
        self.line = line
        self.settled = settled  # an arm has been taken, or the whole `if` is being skipped
        self.active = False
        self.after_else = False


class Branches:
    """Tracks the nested conditionals of one file. `holds` is called only for an arm that could be taken."""

    def __init__(self, holds: Callable[[str], bool], max_depth: int | None = None) -> None:
        self._holds = holds
        self._max_depth = max_depth
        self._open: list[_Branch] = []

    @property
    def active(self) -> bool:
        """Whether lines at this point take effect."""
        return not self._open or self._open[-1].active

    def follow(self, found: Conditional, line: int) -> None:
        if found.has_condition and not found.rest:
            raise BadInput(f"This `{found.word}` has no condition.")
        if found.word == "if":
            if len(self._open) == self._max_depth:
                raise BadInput(f"This `if` nests more than {self._max_depth} deep.")
            self._open.append(_Branch(line, settled=not self.active))
        elif not self._open:
            raise BadInput(f"This `{found.word}` has no `if` before it.")
        branch = self._open[-1]
        if found.word == "endif":
            self._open.pop()
        elif branch.after_else:
            raise BadInput(f"This `{found.word}` comes after an `else`.")
        else:
            branch.after_else = found.word == "else"
            branch.active = not branch.settled and (branch.after_else or self._holds(found.rest))
            branch.settled |= branch.active

    def finish(self, file: str | None) -> None:
        """Raise BadInput if an `if` is still open at the end of the file."""
        if self._open:
            raise BadInput("This `if` has no `endif`.", self._open[-1].line, file)
