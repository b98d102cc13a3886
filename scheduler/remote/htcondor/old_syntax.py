r"""Expressions as a schedd reads them: on one line, and with `\"` as the only escape in a string."""

from __future__ import annotations

import re

from caraway.language import classads
from caraway.language.values import display
from scheduler.remote.errors import PermanentError

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_LINE_BREAK = re.compile("[\r\n]")


def for_schedd(name: str, expression: str) -> str:
    """An attribute's stored expression, in that syntax. Raises if its value would not be the same there."""

    def convert(string: re.Match[str]) -> str:
        if "\\" not in string[0] and string[0].isprintable():
            return string[0]
        text = display(classads.evaluate(string[0], {}))
        if _LINE_BREAK.search(text):
            raise PermanentError(f"HTCondor cannot store the line break in {name}.")
        if text.endswith("\\") and string.end() < len(expression):
            raise PermanentError(f"HTCondor cannot read {name}, in which a string ends with a backslash.")
        return '"' + text.replace('"', '\\"') + '"'

    return _LINE_BREAK.sub(" ", _STRING.sub(convert, expression))
