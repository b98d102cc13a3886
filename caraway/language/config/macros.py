"""The macros of HTCondor's configuration files: `$(NAME)`, `$(NAME:default)`, `$INT(...)` and their kin."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.values import display

MAX_VALUE = 100_000  # characters of one value, with its macros expanded
MAX_DEPTH = 40  # of macros that refer to one another, or stand inside one another
MAX_TOTAL = 20_000_000  # characters that one set of macros may build

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.\-]{0,199}"
_OPENER = re.compile(r"(?<!\$)\$([A-Za-z_]*)\(")
_BRACKET = re.compile(r"[()]")
_FORMAT = re.compile(r"%0?\d{0,2}(\.\d{1,2})?[dfgex]")


def _references(text: str) -> Iterator[tuple[int, int, str, str]]:
    """Start, end, function and body of each outermost `$FUNCTION(body)`."""
    at = 0
    while opener := _OPENER.search(text, at):
        depth = 1
        for bracket in _BRACKET.finditer(text, opener.end()):
            depth += 1 if bracket[0] == "(" else -1
            if depth > MAX_DEPTH:
                raise BadInput(f"A macro nests more than {MAX_DEPTH} deep.")
            if depth == 0:
                break
        else:
            raise BadInput(f"{text[opener.start() : opener.end() + 20]} has no closing bracket.")
        at = bracket.end()
        yield opener.start(), at, opener[1].upper(), text[opener.end() : bracket.start()]


def substitute(text: str, replace: Callable[[str, str], str | None]) -> str:
    """Put `replace(function, body)` for each reference. Where it gives None, look inside the reference."""
    pieces, at, size = [], 0, len(text)
    for start, end, function, body in _references(text):
        new = replace(function, body)
        if new is None:
            new = f"${function}({substitute(body, replace)})"
        pieces += [text[at:start], new]
        at, size = end, size + len(new) - (end - start)
        if size > MAX_VALUE:
            break
    if size > MAX_VALUE:
        raise BadInput(f"A value is longer than {MAX_VALUE:,} characters, with its macros expanded.")
    return "".join([*pieces, text[at:]])


def with_earlier_value(name: str, text: str, earlier: str) -> str:
    """A knob that names itself means its value so far. Every other macro waits until the knob is read."""

    def replace(function: str, body: str) -> str | None:
        named, _, default = body.partition(":")
        return (earlier or default) if not function and named.strip().upper() == name.upper() else None

    return substitute(text, replace).strip()


class Macros:
    """Expands text against knobs keyed by upper-case name, and notes which of them it needed."""

    def __init__(self, knobs: Mapping[str, str]) -> None:
        self._knobs = knobs
        self._expanded: dict[str, str] = {}
        self._open: list[str] = []
        self.built = 0

    @property
    def used(self) -> set[str]:
        return set(self._expanded)

    def value(self, name: str) -> str:
        """The knob's expanded text, which is empty if there is no such knob."""
        name = name.upper()
        if name not in self._expanded:
            if name in self._open:
                raise BadInput(f"Macros refer to one another in a loop: {' -> '.join([*self._open, name])}.")
            if len(self._open) >= MAX_DEPTH:
                raise BadInput(f"Macros refer to one another more than {MAX_DEPTH} deep.")
            self._open.append(name)
            try:
                self._expanded[name] = self.expand(self._knobs.get(name, "")).strip()
            finally:
                self._open.pop()
        return self._expanded[name]

    def expand(self, text: str) -> str:
        expanded = substitute(text, self._replace)
        self.built += len(expanded)
        if self.built > MAX_TOTAL:
            raise BadInput(f"The macros expand to more than {MAX_TOTAL:,} characters in all.")
        return expanded

    def _replace(self, function: str, body: str) -> str:
        if function in ("INT", "REAL", "STRING", "EVAL"):
            return self._evaluated(function, self.expand(body))
        if function == "ENV":
            raise BadInput(f"$ENV({body}) works only in a file given to `caraway up --config`.")
        if function:
            raise BadInput(f"${function}() is not supported: use $(NAME), $INT, $REAL, $STRING or $EVAL.")
        name, _, default = body.partition(":")
        name = self.expand(name).strip()
        return "$" if name.upper() == "DOLLAR" else self.value(name) or self.expand(default)

    def _evaluated(self, function: str, body: str) -> str:
        subject, _, form = (part.strip() for part in body.rpartition(","))
        if not _FORMAT.fullmatch(form):
            subject, form = body.strip(), ""
        text = self.value(subject) if subject.upper() in self._knobs else subject
        classads.check(text, what=f"${function}({subject})")
        value = classads.evaluate(text)
        if function in ("STRING", "EVAL"):
            return text if value is None else display(value)
        if not isinstance(value, int | float) or not abs(value) < 2**63:
            raise BadInput(f"${function}({subject}) needs a number, and {text} is not one.")
        whole = function == "INT" or form.endswith(("d", "x"))
        return (form or ("%d" if whole else "%.16g")) % (int(value) if whole else value)
