"""Splits a condition into the clauses that must all hold."""

from __future__ import annotations

from itertools import pairwise

from caraway.language.expression_guards.limits import tokens
from caraway.language.text_cache import text_cache


@text_cache(2048)
def clauses(text: str) -> tuple[str, ...]:
    """The operands of the top-level `&&` operators, each without the brackets that enclose it."""
    text = text.strip()
    depth = 0
    cuts = []
    top_level = []
    for token in tokens(text):
        depth -= token[0] in (")", "]", "}")
        if depth == 0:
            top_level.append(token)
        depth += token[0] in ("(", "[", "{")
    words = [token[0] for token in top_level]
    if words == ["(", ")"]:
        return clauses(text[top_level[0].end() : top_level[1].start()])

    # ?: and || bind more loosely than &&. Each | or & is a token of its own.
    if "?" in words or any(pair == ("|", "|") for pair in pairwise(words)):
        return (text,)
    for first, second in pairwise(top_level):
        if first[0] == second[0] == "&":
            cuts += [first.start(), second.end()]
    if not cuts:
        return (text,)
    bounds = [0, *cuts, len(text)]
    return tuple(
        clause
        for start, end in zip(bounds[::2], bounds[1::2], strict=True)
        for clause in clauses(text[start:end])
    )


def joined(parts: list[str]) -> str:
    """The condition that all the parts hold."""
    return " && ".join(f"({part})" for part in parts) or "true"
