"""Converts ClassAd constants to and from Python, without the ClassAd library, so commands can import it."""

from __future__ import annotations

Ad = dict[str, str]
"""Attribute names, each with the source text of its expression: {"In": '"a"', "Rank": "Memory / 2"}."""


class Expr:
    """A value with no Python equivalent (a list, a record, `error`), or an expression not yet evaluated."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Expr({self.text!r})"


Value = bool | int | float | str | Expr | None
"""None is ClassAd's `undefined`."""

ERROR = Expr("error")

_KEYWORDS: dict[str, Value] = {"true": True, "false": False, "undefined": None, "error": ERROR}
_ESCAPES = {code: f"\\{code:03o}" for code in [*range(1, 32), 127]} | str.maketrans(
    {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}
)


def quote(text: str) -> str:
    """The ClassAd string literal for the text."""
    plain = text.isprintable() and '"' not in text and "\\" not in text  # translate is five times slower
    return f'"{text if plain else text.translate(_ESCAPES)}"'


def literal(value: Value) -> str:
    """The source text that evaluates to the value."""
    if type(value) is int:  # the common case
        return str(value)
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Expr):
        return value.text
    if value is None:
        return "undefined"
    text = repr(value)
    return f'real("{text.upper()}")' if text in ("inf", "-inf", "nan") else text


def constant(text: str) -> Value:
    """The value of a plain constant, read without the ClassAd library. Anything else is an Expr."""
    if text.startswith('"'):
        return _string(text)
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text.isdigit() and text.isascii() and len(text) < 19 and text[0] != "0":  # the common case
        return int(text)
    whole, point, fraction = text.removeprefix("-").partition(".")
    if text.isascii() and whole.isdigit() and len(whole) < 19 and (whole == "0" or whole[0] != "0"):
        if not point:
            return int(text)
        if fraction.isdigit():
            return float(text)
    return _KEYWORDS.get(text.lower(), Expr(text)) if len(text) < 10 else Expr(text)


def _string(text: str) -> str | Expr:
    """The value of a string literal. One with a rare escape, or that is no single literal, stays an Expr."""
    if len(text) < 2 or not text.endswith('"') or "\0" in text:
        return Expr(text)
    inner = text[1:-1]
    if "\\" not in inner:
        return Expr(text) if '"' in inner else inner
    # Escaped backslashes are split off first. NUL, which the text lacks, then stands in for an escaped quote.
    pieces = inner.split("\\\\")
    for index, piece in enumerate(pieces):
        if "\\" in piece or '"' in piece:
            piece = piece.replace('\\"', "\0").replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r")
            if "\\" in piece or '"' in piece:
                return Expr(text)
            pieces[index] = piece.replace("\0", '"')
    return "\\".join(pieces)


def is_true(value: Value) -> bool:
    """ClassAd's rule for a condition: true, or a number other than zero."""
    return isinstance(value, int | float) and value != 0


def display(value: Value) -> str:
    """The value as `condor_q -af` shows it: strings bare, the rest as source text."""
    return value if isinstance(value, str) else literal(value)


def lowered(ad: Ad) -> Ad:
    """The ad keyed by lower-case name, which is how evaluation looks attributes up."""
    return {name.lower(): text for name, text in ad.items()}
