"""The table's Text filter. A row matches if it has the text as typed, or has each of its words whole."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence

from caraway.language.values import Value, display

# Words in quotes stay together, and so does an option with its value: `--seed 3` is not any 3
_TERM = re.compile(r""""[^"]*"|'[^']*'|--?[^\W\d]\S*\s+[^\s"'-]\S*|\S+""")


def _folded(text: str) -> str:
    """Without what differs between a command as it is typed, stored and shown: case, quotes and spacing."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace('"', "")
    return " ".join(plain.split())


def _whole(term: str) -> Callable[[str], object]:
    """A test for the term as a whole word or number: `3` is in neither `30` nor `0.3`."""
    start = r"(?<!\w)(?<!\d\.)" if term[0].isalnum() else ""
    end = r"(?!\w|\.\d)" if term[-1].isalnum() else ""
    pattern = re.compile(start + re.escape(term) + end)
    return lambda text: term in text and pattern.search(text)


class _Column:
    """One value for each row. Each distinct value is folded and tested once, since a sweep repeats most."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._values = values
        self._texts = {value: _folded(display(value)) for value in set(values) if value is not None}

    def rows_where(self, test: Callable[[str], object]) -> set[int]:
        hits = {value for value, text in self._texts.items() if test(text)}
        return {row for row, value in enumerate(self._values) if value in hits} if hits else set()


def matching_rows(text: str, texts: Sequence[Sequence[Value]], words: Sequence[Sequence[Value]]) -> set[int]:
    """The indexes of the rows that match. In the columns of `words`, such as ids, only whole ones do."""
    phrase = _folded(text)
    if not phrase:
        return set()
    text_columns = list(map(_Column, texts))
    all_columns = [*text_columns, *map(_Column, words)]
    with_phrase = _rows_where(text_columns, lambda found: phrase in found)
    terms = filter(None, map(_folded, _TERM.findall(text)))
    with_each_term = set.intersection(*(_rows_where(all_columns, _whole(term)) for term in terms))
    return with_phrase | with_each_term


def _rows_where(columns: list[_Column], test: Callable[[str], object]) -> set[int]:
    return set[int]().union(*(column.rows_where(test) for column in columns))
