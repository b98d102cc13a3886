"""The macros of HTCondor's configuration files: `$(NAME)`, `$(NAME:default)`, `$INT(...)` and the like."""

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
    position = 0
    while opener := _OPENER.search(text, position):
        depth = 1
        for bracket in _BRACKET.finditer(text, opener.end()):
            depth += 1 if bracket[0] == "(" else -1
            if depth > MAX_DEPTH:
                raise BadInput(f"A macro nests more than {MAX_DEPTH} deep.")
            if depth == 0:
                break
        else:
            raise BadInput(f"{text[opener.start() : opener.end() + 20]} has no closing bracket.")
        position = bracket.end()
        yield opener.start(), position, opener[1].upper(), text[opener.end() : bracket.start()]


def substitute(text: str, replace: Callable[[str, str], str | None]) -> str:
    """Replace each reference with `replace(function, body)`.

    Where that returns None, the reference is kept and those nested in it are replaced instead.
    """
    pieces = []
    position = 0
    size = len(text)
    for start, end, function, body in _references(text):
        new = replace(function, body)
        if new is None:
            new = f"${function}({substitute(body, replace)})"
        pieces += [text[position:start], new]
        position = end
        size = size + len(new) - (end - start)
        if size > MAX_VALUE:
            break
    if size > MAX_VALUE:
        raise BadInput(f"A value is longer than {MAX_VALUE:,} characters, with its macros expanded.")
    return "".join([*pieces, text[position:]])


def with_earlier_value(name: str, text: str, earlier: str) -> str:
    """Replace a knob's references to itself with its earlier value. Other macros stay unexpanded."""

    def replace(function: str, body: str) -> str | None:
        named, _, default = body.partition(":")
        if function or named.strip().upper() != name.upper():
            return None
        return earlier or default

    return substitute(text, replace).strip()


class Macros:
    """Expands text against knobs keyed by upper-case name, and notes which of them it needed."""

    def __init__(self, knobs: Mapping[str, str]) -> None:
        self._knobs = knobs
        self._expanded: dict[str, str] = {}
        self._expanding: list[str] = []
        self.characters_built = 0

    @property
    def used(self) -> set[str]:
        return set(self._expanded)

    def value(self, name: str) -> str:
        """The knob's expanded text, which is empty if there is no such knob."""
        name = name.upper()
        if name not in self._expanded:
            if name in self._expanding:
                raise BadInput(
                    f"Macros refer to one another in a loop: {' -> '.join([*self._expanding, name])}."
                )
            if len(self._expanding) >= MAX_DEPTH:
                raise BadInput(f"Macros refer to one another more than {MAX_DEPTH} deep.")
            self._expanding.append(name)
            try:
                self._expanded[name] = self.expand(self._knobs.get(name, "")).strip()
            finally:
                self._expanding.pop()
        return self._expanded[name]

    def expand(self, text: str) -> str:
        expanded = substitute(text, self._replace)
        self.characters_built += len(expanded)
        if self.characters_built > MAX_TOTAL:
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
        """The result of $INT, $REAL, $STRING or $EVAL. The body may end in a comma and a printf format."""
        subject, _, printf_format = (part.strip() for part in body.rpartition(","))
        if not _FORMAT.fullmatch(printf_format):
            subject = body.strip()
            printf_format = ""
        text = self.value(subject) if subject.upper() in self._knobs else subject
        classads.check(text, what=f"${function}({subject})")
        value = classads.evaluate(text)
        if function in ("STRING", "EVAL"):
            return text if value is None else display(value)
        if not isinstance(value, int | float) or not abs(value) < 2**63:
            raise BadInput(f"${function}({subject}) needs a number, and {text} is not one.")
        if function == "INT" or printf_format.endswith(("d", "x")):
            return (printf_format or "%d") % int(value)
        return (printf_format or "%.16g") % value
