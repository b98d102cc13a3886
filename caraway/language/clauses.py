"""Splits a condition into the clauses that must all hold."""

from __future__ import annotations

from itertools import pairwise

from caraway.language.expression_guards.limits import tokens
from caraway.language.text_cache import text_cache


@text_cache(2048)
def clauses(text: str) -> tuple[str, ...]:
    """The operands of the outermost `&&`s, without brackets that enclose them whole."""
    text = text.strip()
    depth, cuts, outermost = 0, [], []
    for token in tokens(text):
        depth -= token[0] in (")", "]", "}")
        if depth == 0:
            outermost.append(token)
        depth += token[0] in ("(", "[", "{")
    words = [token[0] for token in outermost]
    if words == ["(", ")"]:
        return clauses(text[outermost[0].end() : outermost[1].start()])
    if "?" in words or any(pair == ("|", "|") for pair in pairwise(words)):
        return (text,)
    for first, second in pairwise(outermost):
        if first[0] == second[0] == "&":
            cuts += [first.start(), second.end()]
    if not cuts:
        return (text,)
    edges = [0, *cuts, len(text)]
    return tuple(
        clause
        for start, end in zip(edges[::2], edges[1::2], strict=True)
        for clause in clauses(text[start:end])
    )


def joined(parts: list[str]) -> str:
    return " && ".join(f"({part})" for part in parts) or "true"
