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

_NAME_OF_A_MACRO = r"[^\s(!#]|\s*@?=(?!=)"  # what follows a keyword that is a macro's name, or begins one
_CONDITIONAL = re.compile(rf"(if|elif|else\s+if|else|endif)(?!{_NAME_OF_A_MACRO})\s*(.*)", re.IGNORECASE)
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
    word: str
    rest: str

    @property
    def tests(self) -> bool:
        return self.word not in ("else", "endif")


def conditional(line: str) -> Conditional | None:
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
        self.settled = settled  # no later arm may be taken
        self.active = self.after_else = False


class Branches:
    """Follows the conditionals of one file. `holds` is asked only about an arm that could be taken."""

    def __init__(self, holds: Callable[[str], bool], deepest: int | None = None) -> None:
        self._holds, self._deepest = holds, deepest
        self._open: list[_Branch] = []

    @property
    def active(self) -> bool:
        return not self._open or self._open[-1].active

    def follow(self, found: Conditional, line: int) -> None:
        if found.tests and not found.rest:
            raise BadInput(f"This `{found.word}` has no condition.")
        if found.word == "if":
            if len(self._open) == self._deepest:
                raise BadInput(f"This `if` nests more than {self._deepest} deep.")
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
        if self._open:
            raise BadInput("This `if` has no `endif`.", self._open[-1].line, file)
