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


def _merged(parts: list[str | Reference]) -> Template:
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
    plain = body[0] if len(body) == 1 and not function else ""
    return Reference(
        function, body, plain.lower() if isinstance(plain, str) and NAME.fullmatch(plain) else ""
    )


@text_cache(256)
def template(text: str) -> Template:
    """A reference that is never closed stays as text, as in HTCondor. So does `$$`, for the match to fill."""
    if len(text) > MAX_VALUE:
        raise BadInput(f"A value is longer than {MAX_VALUE:,} characters.")
    levels: list[list[str | Reference]] = [[]]
    openers: list[str] = []
    brackets = [0]
    for at, token in enumerate(_TOKEN.split(text)):
        if at % 2 and token[0] == "$" and token != "$$":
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
    for part in parts:
        if isinstance(part, Reference):
            yield part
            yield from references(part.body)


def source(parts: Template) -> str:
    return "".join(p if isinstance(p, str) else f"${p.function}({source(p.body)})" for p in parts)
