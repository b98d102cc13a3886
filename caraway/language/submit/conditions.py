"""Evaluates the condition of an `if` in a submit file."""

from __future__ import annotations

from caraway.errors import BadInput
from caraway.language.conditionals import version_holds
from caraway.language.prose import excerpt
from caraway.language.submit.commands.table import BOOLEANS
from caraway.language.submit.macro_functions import evaluated
from caraway.language.submit.macros import Macros


def holds(condition: str, macros: Macros) -> bool:
    text = macros.expand(condition).strip()
    negated = text.startswith("!")
    simple = text.removeprefix("!").strip()
    word, *rest = simple.lower().split(None, 1) or [""]
    if word == "defined":
        if not rest:
            return negated
        is_defined = bool(macros.value(rest[0])) or "$" in condition or rest[0].isdigit()
        return is_defined != negated
    if (truth := version_holds(simple)) is not None:
        return truth != negated
    if not rest and (not word or word in BOOLEANS):
        return BOOLEANS.get(word, False) != negated
    value = evaluated(text)
    if not isinstance(value, int | float):
        raise BadInput(f"The condition {excerpt(text)} is neither true nor false.")
    return bool(value)
