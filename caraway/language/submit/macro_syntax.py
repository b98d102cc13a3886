"""Finds the `$(name)` and `$FUNCTION(...)` references in a value."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language.submit.limits import MAX_NESTING, MAX_VALUE
from caraway.language.text_cache import text_cache

_FUNCTIONS = "ENV|INT|REAL|STRING|EVAL|CHOICE|RANDOM_CHOICE|RANDOM_INTEGER|SUBSTR|BASENAME|DIRNAME"
_TOKEN = re.compile(rf"(\$\$|\$(?:{_FUNCTIONS}|F[abdfnpquwxABDFNPQUWX]*)?\(|[()])")
NAME = re.compile(r"[\w.]+", re.ASCII)


class Reference(NamedTuple):
    function: str
    """Empty for a plain `$(name)`."""
    body: Template
    name: str
    """In lower case, if this is a plain reference with no default and nothing nested in it."""


Template = tuple[str | Reference, ...]
"""A parsed value: its plain text and its references, in order."""


def _merged(parts: list[str | Reference]) -> Template:
    """The parts, with neighbouring pieces of text joined and empty ones dropped."""
    merged: list[str | Reference] = []
    texts: list[str] = []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        else:
            merged += ["".join(texts), part]
            texts = []
    return tuple(part for part in [*merged, "".join(texts)] if part)


def _reference(function: str, body: Template) -> Reference:
    if not function and len(body) == 1 and isinstance(body[0], str) and NAME.fullmatch(body[0]):
        return Reference(function, body, body[0].lower())
    return Reference(function, body, "")


@text_cache(256)
def template(text: str) -> Template:
    """Parse a value. As in HTCondor, an unclosed reference stays as text, and so does `$$`."""
    if len(text) > MAX_VALUE:
        raise BadInput(f"A value is longer than {MAX_VALUE:,} characters.")
    levels: list[list[str | Reference]] = [[]]
    openers: list[str] = []
    brackets = [0]  # at each level, how many plain brackets are open
    for index, token in enumerate(_TOKEN.split(text)):
        is_delimiter = index % 2 == 1  # split() alternates between text and what the pattern matched
        if is_delimiter and token[0] == "$" and token != "$$":
            if len(openers) == MAX_NESTING:
                raise BadInput(f"Macros nest more than {MAX_NESTING} deep.")
            openers.append(token)
            levels.append([])
            brackets.append(0)
        elif token == ")" and openers and not brackets[-1]:
            brackets.pop()
            body = _merged(levels.pop())
            levels[-1].append(_reference(openers.pop()[1:-1], body))
        else:
            brackets[-1] += (token == "(") - (token == ")")
            levels[-1].append(token)
    for opener, unclosed in zip(openers, levels[1:], strict=True):
        levels[0] += [opener, *unclosed]
    return _merged(levels[0])


def references(parts: Template) -> Iterator[Reference]:
    """Every reference, including those nested in others."""
    for part in parts:
        if isinstance(part, Reference):
            yield part
            yield from references(part.body)


def source(parts: Template) -> str:
    """The text that the parts were parsed from."""
    return "".join(
        part if isinstance(part, str) else f"${part.function}({source(part.body)})" for part in parts
    )
