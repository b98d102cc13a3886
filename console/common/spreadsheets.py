"""CSV in which users' text stays text."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from io import StringIO

from caraway.language.values import Value, display
from console.common.text import printable


def _cell(value: Value) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return display(value)
    text = printable(display(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_text(rows: Iterable[Iterable[Value]]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()
