"""Values from the API, as the commands print them."""

from __future__ import annotations

from collections.abc import Callable

from caraway.cli.output import format_duration, format_time
from caraway.language.old_strings import to_old
from caraway.language.values import quote


def format_value(value: object) -> str:
    """A value from the API as `-af` prints it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        text = f"{value:.16G}"
        return f"{text}.0" if text.lstrip("-").isdigit() else text
    if isinstance(value, dict):
        return to_old(value["expr"])
    return "undefined" if value is None else str(value)


def format_quoted(value: object) -> str:
    return to_old(quote(value)) if isinstance(value, str) else format_value(value)


def format_source(text: object) -> str:
    return to_old(format_value(text))


def style_for(modifiers: str) -> Callable[[object], str]:
    """The formatter for the letters after `-af:`, or for the letter of a `-format` conversion."""
    styles = {"r": format_source, "V": format_quoted, "T": format_duration, "Y": format_time}
    return next((style for letter, style in styles.items() if letter in modifiers), format_value)
