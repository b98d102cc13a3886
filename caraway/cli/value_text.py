"""Values from the API, as the commands print them."""

from __future__ import annotations

from collections.abc import Callable

from caraway.cli.output import duration, moment
from caraway.language.old_strings import to_old
from caraway.language.values import quote


def shown(value: object) -> str:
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


def shown_quoted(value: object) -> str:
    return to_old(quote(value)) if isinstance(value, str) else shown(value)


def shown_source(text: object) -> str:
    return to_old(shown(text))


def style_for(modifiers: str) -> Callable[[object], str]:
    """For the letters after `-af:`, or the one of a `-format` conversion."""
    styles = {"r": shown_source, "V": shown_quoted, "T": duration, "Y": moment}
    return next((style for letter, style in styles.items() if letter in modifiers), shown)
