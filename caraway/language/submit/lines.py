"""Reads a description line by line: comments, continued lines and blocks."""

from __future__ import annotations

from collections.abc import Iterator

from caraway.errors import BadInput
from caraway.language.prose import excerpt
from caraway.language.text_files import split_lines


class Lines:
    """Iterates over logical lines: continued lines are joined, and comments and blank lines are skipped."""

    def __init__(self, text: str, file: str | None, numbered: bool) -> None:
        self.file = file
        self._numbered = numbered
        self.number = 0
        """Where the latest logical line began."""
        self._physical = enumerate(split_lines(text, file), 1)

    @property
    def line(self) -> int | None:
        """The line number for messages, or None for text from the command line."""
        return self.number if self._numbered else None

    def __iter__(self) -> Iterator[str]:
        pieces: list[str] = []
        for number, physical in self._physical:
            line = physical.strip()
            if line.startswith("#") or not (line or pieces):
                continue
            if not pieces:
                self.number = number
            pieces.append(line.removesuffix("\\"))
            if not line.endswith("\\"):
                yield "".join(pieces).strip()
                pieces = []
        if pieces:
            yield "".join(pieces).strip()

    def block(self, tag: str) -> str:
        """Consume and return the value of `name @=tag`: the lines up to `@tag`."""
        lines: list[str] = []
        for _, line in self._physical:
            if line.strip().lower() == f"@{tag.lower()}":
                return "\n".join(lines)
            if not line.lstrip().startswith("#"):
                lines.append(line.strip())
        raise BadInput(f"The block is never closed by a line @{excerpt(tag)}.")

    def rows(self) -> list[str]:
        """Consume and return a queue statement's items: the lines up to one that starts with `)`."""
        start = self.number
        rows: list[str] = []
        for line in self:
            if line.startswith(")"):
                self.number = start
                return rows
            rows.append(line)
        self.number = start
        raise BadInput("The list of items is never closed by a line that starts with ).")
