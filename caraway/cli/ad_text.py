"""Prints whole ads in each of HTCondor's notations: long, new, JSON and XML."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from caraway.cli.value_text import format_value
from caraway.language.old_strings import to_old
from caraway.language.values import Ad, Expr, constant

_TOKENS = r"""(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|."""
_REAL = r"-?\d+(\.\d*)?[eE][-+]?\d\d?"


def _members(text: str, separator: str) -> list[str] | None:
    """The parts of one bracketed list or record, or None if the brackets close before the text ends."""
    members = []
    start = 1
    depth = 0
    for token in re.finditer(_TOKENS, text):
        depth += (token[0] in "{[(") - (token[0] in "}])")
        if depth == 0 and token.end() < len(text):
            return None
        if depth == 0 or (depth == 1 and token[0] == separator):
            members.append(text[start : token.start()].strip())
            start = token.end()
    return [member for member in members if member]


def _parse_value(text: str) -> object:
    """Source text as nested Python values, with an Expr for whatever would need evaluating."""
    value = constant(text)
    if not isinstance(value, Expr):
        return value
    items = _members(text, ",") if text.startswith("{") else None
    if items is not None:
        return [_parse_value(item) for item in items]
    fields = _members(text, ";") if text.startswith("[") else None
    if fields is not None:
        pairs = (field.partition("=") for field in fields)
        return {name.strip(): _parse_value(source.strip()) for name, _, source in pairs}
    if text.startswith('"') and re.fullmatch(r'"(?:[^"\\]|\\.)*"', text):
        from caraway.language.classads import evaluate

        return evaluate(text)
    return float(text) if re.fullmatch(_REAL, text) else value


def _json(value: object) -> str:
    if isinstance(value, Expr):
        return f'"\\/Expr({json.dumps(value.text)[1:-1]})\\/"'
    if isinstance(value, list):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}: {_json(item)}" for name, item in value.items()) + "}"
    return json.dumps(value)


def _xml(value: object) -> str:
    from html import escape

    if isinstance(value, bool):
        return f'<b v="{"t" if value else "f"}"/>'
    if isinstance(value, list):
        return f"<l>{''.join(map(_xml, value))}</l>"
    if isinstance(value, dict):
        fields = "".join(f'<a n="{escape(name)}">{_xml(item)}</a>' for name, item in value.items())
        return f"<c>{fields}</c>"
    if isinstance(value, Expr):
        return f"<e>{escape(value.text, quote=False)}</e>"
    if value is None:
        return "<un/>"
    if isinstance(value, str):
        return f"<s>{escape(value, quote=False)}</s>"
    tag = "i" if isinstance(value, int) else "r"
    return f"<{tag}>{format_value(value)}</{tag}>"


def _sorted_attributes(ad: Ad) -> list[tuple[str, str]]:
    return sorted(ad.items(), key=lambda pair: pair[0].lower())


def as_long(ads: Iterable[Ad]) -> Iterator[str]:
    for ad in ads:
        yield "".join(f"{name} = {to_old(text)}\n" for name, text in _sorted_attributes(ad))


def as_new(ads: Iterable[Ad]) -> Iterator[str]:
    bodies = (";\n".join(f"  {name} = {text}" for name, text in _sorted_attributes(ad)) for ad in ads)
    return _enclosed("{", (f"[\n{body}\n]" for body in bodies), "}")


def as_json(ads: Iterable[Ad]) -> Iterator[str]:
    bodies = (
        ",\n".join(
            f"  {json.dumps(name)}: {_json(_parse_value(text))}" for name, text in _sorted_attributes(ad)
        )
        for ad in ads
    )
    return _enclosed("[", (f"{{\n{body}\n}}" for body in bodies), "]")


def as_json_lines(ads: Iterable[Ad]) -> Iterator[str]:
    for ad in ads:
        yield _json({name: _parse_value(text) for name, text in _sorted_attributes(ad)})


def as_xml(ads: Iterable[Ad]) -> Iterator[str]:
    opening = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
    for ad in ads:
        lines = (
            f'    <a n="{name}">{_xml(_parse_value(text))}</a>\n' for name, text in _sorted_attributes(ad)
        )
        yield f"{opening}<c>\n{''.join(lines)}</c>"
        opening = ""
    yield f"{opening}</classads>"


def _enclosed(opening: str, items: Iterable[str], closing: str) -> Iterator[str]:
    """The items between brackets, with commas. As in HTCondor, no items means no brackets either."""
    before = opening
    for item in items:
        yield f"{before}\n{item}"
        before = ","
    if before != opening:
        yield closing


WRITERS = {"long": as_long, "new": as_new, "json": as_json, "jsonl": as_json_lines, "xml": as_xml}
