"""The lines of a DAG file, and the words of a line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from caraway.errors import BadInput
from caraway.language.dag.workflow import Location
from caraway.language.lookalikes import INVISIBLE, LOOKALIKE, refuse_lookalikes
from caraway.language.prose import excerpt
from caraway.language.text_files import split_lines

BLANKS = " \t"
COMMENT_MARKS = ("#", "//")
# Quotes group only when they enclose a whole word. Anywhere else they are part of a name.
_WORD = re.compile(r"""[ \t]*+(?:"([^"]++)"(?![^ \t])|'([^']++)'(?![^ \t])|([^ \t]++))""")
_NEEDS_QUOTES = re.compile(f"[{BLANKS}]|{INVISIBLE}")
_INTEGER = re.compile(r"[+-]?\d{1,10}", re.ASCII)


def quote_name(name: str) -> str:
    """The name, quoted if it needs to be, so that `Line` reads it back as one word."""
    if not (name.startswith(("'", '"')) or name.endswith("\\") or _NEEDS_QUOTES.search(name)):
        return name
    return next((f"{mark}{name}{mark}" for mark in "\"'" if mark not in name), name)


def refuse_invisible(line: str, location: Location) -> None:
    """Refuse an invisible character, which would join a word and cause a puzzling error later."""
    try:
        refuse_lookalikes(line, "the line")
    except BadInput as error:
        raise location.error(error.cause) from None


class Line:
    """One command of a DAG file. Its methods consume words from the left."""

    def __init__(self, text: str, location: Location) -> None:
        self.text = text
        self.location = location
        self._position = 0
        refuse_invisible(text, location)
        self.command = self.word("a command").upper().replace("_", "-")

    def next(self) -> str | None:
        match = _WORD.match(self.text, self._position)
        if not match:
            return None
        self._position = match.end()
        return match[1] or match[2] or match[3]

    def word(self, what: str) -> str:
        """Take the next word. `what` describes it, for the error if there is none."""
        word = self.next()
        if word is None:
            raise BadInput(f"This line ends where it needs {what}: {excerpt(self.text)}")
        return word

    def words(self) -> list[str]:
        return list(iter(self.next, None))

    def keyword(self, *keywords: str) -> str | None:
        """Take the next word if it is one of these."""
        start = self._position
        word = (self.next() or "").upper().replace("_", "-")
        if word in keywords:
            return word
        self._position = start
        return None

    def integer(self, what: str, minimum: int = -(2**31), maximum: int = 2**31 - 1) -> int:
        word = self.word(what)
        if not _INTEGER.fullmatch(word):
            refuse_lookalikes(self.text, "the line", LOOKALIKE)
            raise BadInput(f"Expected {what}, a whole number, and found {excerpt(word)!r}.")
        if not minimum <= int(word) <= maximum:
            raise BadInput(f"Expected {what} from {minimum:,} to {maximum:,}, and found {word}.")
        return int(word)

    def rest(self) -> str:
        rest = self.text[self._position :].strip(BLANKS)
        self._position = len(self.text)
        return rest

    def finish(self) -> None:
        """Raise BadInput if any text is left."""
        if rest := self.rest():
            hint = " A comment needs a line of its own." if rest.startswith("#") else ""
            raise BadInput(f"Did not expect {excerpt(rest)!r} at the end of this line.{hint}")


class Lines:
    """Iterates over a DAG file's commands: continued lines are joined, and comments are skipped."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self._physical = enumerate(split_lines(text, file), 1)

    def __iter__(self) -> Iterator[Line]:
        pieces: list[str] = []
        first = 0
        for number, physical in self._physical:
            text = physical.strip(BLANKS)
            if not text.strip() or text.lstrip().startswith(COMMENT_MARKS):
                continue
            if not pieces:
                first = number
            pieces.append(text.removesuffix("\\"))
            if not text.endswith("\\"):
                yield Line(" ".join(pieces), Location(self.file, first))
                pieces = []
        if pieces:
            raise Location(self.file, first).error(
                "The file ends in a line that is continued with a backslash."
            )

    def block(self, opening: str) -> tuple[str, str] | None:
        """Consume an inline description that `{` or `@=tag` opens. None if `opening` is neither.

        Returns its text, and the rest of the line that closes it.
        """
        if opening != "{" and not opening.startswith("@="):
            return None
        closing = "}" if opening == "{" else f"@{opening[2:]}"
        body: list[str] = []
        for _, physical in self._physical:
            word, _, rest = physical.strip().replace("\t", " ").partition(" ")
            if word.lower() == closing.lower():
                return "\n".join(body), rest
            body.append(physical)
        raise BadInput(f"This description is never closed by a line {excerpt(closing)}.")
