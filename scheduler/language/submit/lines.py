"""Reads a description line by line: comments, continued lines, blocks, and `if`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator

from scheduler.errors import BadInput
from scheduler.language.prose import excerpt
from scheduler.language.submit.functions import evaluated
from scheduler.language.submit.limits import MAX_NESTING
from scheduler.language.submit.local import split_lines
from scheduler.language.submit.macros import Macros
from scheduler.language.submit.vocabulary import BOOLEANS, LANGUAGE_VERSION

_BRANCH = re.compile(r"(if|elif|else\s+if|else|endif)(?:\s+(?![\s=])(.*))?", re.IGNORECASE)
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


class Lines:
    def __init__(self, text: str, file: str | None, numbered: bool) -> None:
        self.file, self._numbered = file, numbered
        self.number = 0
        """Where the latest logical line began."""
        self._physical = enumerate(split_lines(text, file), 1)

    @property
    def line(self) -> int | None:
        """For messages. Text from the command line has no line numbers."""
        return self.number if self._numbered else None

    def __iter__(self) -> Iterator[str]:
        pieces: list[str] = []
        for number, physical in self._physical:
            line = physical.strip()
            if line.startswith("#") or not (line or pieces):
                continue
            if not pieces:
                self.number = number
            pieces.append(line.removesuffix("\\"))
            if not line.endswith("\\"):
                yield "".join(pieces).strip()
                pieces = []
        if pieces:
            yield "".join(pieces).strip()

    def block(self, tag: str) -> str:
        """The lines up to `@tag`."""
        lines: list[str] = []
        for _, line in self._physical:
            if line.strip().lower() == f"@{tag.lower()}":
                return "\n".join(lines)
            if not line.lstrip().startswith("#"):
                lines.append(line.strip())
        raise BadInput(f"The block is never closed by a line @{excerpt(tag)}.")

    def rows(self) -> list[str]:
        """The lines up to the one that starts with a closing bracket."""
        start, rows = self.number, list[str]()
        for line in self:
            if line.startswith(")"):
                self.number = start
                return rows
            rows.append(line)
        self.number = start
        raise BadInput("The list of items is never closed by a line that starts with ).")


def _holds(condition: str, macros: Macros) -> bool:
    text = macros.expand(condition).strip()
    negated = text.startswith("!")
    simple = text.removeprefix("!").strip()
    word, *rest = simple.lower().split(None, 1) or [""]
    if word == "defined":
        named = bool(rest) and (bool(macros.value(rest[0])) or "$" in condition or rest[0].isdigit())
        return named != negated
    if version := _VERSION.fullmatch(simple):
        wanted = tuple(map(int, version[2].split(".")))
        return bool(_COMPARISONS[version[1]](LANGUAGE_VERSION[: len(wanted)], wanted)) != negated
    if not rest and (not word or word in BOOLEANS):
        return BOOLEANS.get(word, False) != negated
    value = evaluated(text)
    if not isinstance(value, int | float):
        raise BadInput(f"The condition {excerpt(text)} is neither true nor false.")
    return bool(value)


class Branches:
    """Follows `if`, `elif`, `else` and `endif` through one file."""

    def __init__(self, macros: Callable[[], Macros], charge: Callable[[int], None]) -> None:
        self._macros, self._charge = macros, charge
        self._open: list[_Branch] = []

    @property
    def active(self) -> bool:
        return not self._open or self._open[-1].active

    def follow(self, line: str, number: int) -> bool:
        """Whether the line was one of these."""
        match = _BRANCH.fullmatch(line)
        if not match:
            return False
        word, condition = match[1].lower(), match[2]
        if word == "if":
            if len(self._open) == MAX_NESTING:
                raise BadInput(f"if nests more than {MAX_NESTING} deep.")
            self._open.append(_Branch(number, settled=not self.active))
        elif not self._open:
            raise BadInput(f"This {word} has no if before it.")
        branch = self._open[-1]
        if word == "endif":
            self._open.pop()
        elif branch.after_else:
            raise BadInput(f"This {word} comes after the else of its if.")
        elif word != "else" and not condition:
            raise BadInput(f"This {word} has no condition.")
        else:
            branch.after_else = word == "else"
            macros = self._macros()
            branch.active = not branch.settled and (branch.after_else or _holds(condition, macros))
            self._charge(macros.spent)
            branch.settled |= branch.active
        return True

    def finish(self, file: str | None) -> None:
        if self._open:
            raise BadInput("This if is never closed by endif.", self._open[-1].line, file)


class _Branch:
    def __init__(self, line: int, settled: bool) -> None:
        self.line, self.settled = line, settled
        self.active = self.after_else = False
