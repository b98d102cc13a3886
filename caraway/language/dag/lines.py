"""The lines of a DAG file, and the words of a line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from caraway.errors import BadInput
from caraway.language.dag.workflow import Place
from caraway.language.lookalikes import INVISIBLE, LOOKALIKE, refuse_lookalikes
from caraway.language.prose import excerpt
from caraway.language.text_files import split_lines

BLANKS = " \t"
COMMENT_MARKS = ("#", "//")
# Quotes group only when they enclose a whole word. Anywhere else they are part of a name.
_WORD = re.compile(r"""[ \t]*+(?:"([^"]++)"(?![^ \t])|'([^']++)'(?![^ \t])|([^ \t]++))""")
_NEEDS_QUOTES = re.compile(f"[{BLANKS}]|{INVISIBLE}")
_INTEGER = re.compile(r"[+-]?\d{1,10}", re.ASCII)


def written(name: str) -> str:
    """The name as a word that reads back the same."""
    if not (name.startswith(("'", '"')) or name.endswith("\\") or _NEEDS_QUOTES.search(name)):
        return name
    return next((f"{mark}{name}{mark}" for mark in "\"'" if mark not in name), name)


def refuse_invisible(line: str, place: Place) -> None:
    """It would become part of a word, and the fault would show elsewhere, or only once the DAG runs."""
    try:
        refuse_lookalikes(line, "the line")
    except BadInput as error:
        raise place.fault(error.cause) from None


class Line:
    """A command, whose words are taken from the left."""

    def __init__(self, text: str, place: Place) -> None:
        self.text, self.place, self._at = text, place, 0
        refuse_invisible(text, place)
        self.command = self.word("a command").upper().replace("_", "-")

    def next(self) -> str | None:
        match = _WORD.match(self.text, self._at)
        if not match:
            return None
        self._at = match.end()
        return match[1] or match[2] or match[3]

    def word(self, what: str) -> str:
        word = self.next()
        if word is None:
            raise BadInput(f"This line ends where it needs {what}: {excerpt(self.text)}")
        return word

    def words(self) -> list[str]:
        return list(iter(self.next, None))

    def keyword(self, *keywords: str) -> str | None:
        """Take the next word if it is one of these."""
        at = self._at
        word = (self.next() or "").upper().replace("_", "-")
        if word in keywords:
            return word
        self._at = at
        return None

    def integer(self, what: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
        word = self.word(what)
        if not _INTEGER.fullmatch(word):
            refuse_lookalikes(self.text, "the line", LOOKALIKE)
            raise BadInput(f"Expected {what}, a whole number, and found {excerpt(word)!r}.")
        if not least <= int(word) <= most:
            raise BadInput(f"Expected {what} from {least:,} to {most:,}, and found {word}.")
        return int(word)

    def rest(self) -> str:
        rest, self._at = self.text[self._at :].strip(BLANKS), len(self.text)
        return rest

    def finish(self) -> None:
        if rest := self.rest():
            hint = " A comment needs a line of its own." if rest.startswith("#") else ""
            raise BadInput(f"Did not expect {excerpt(rest)!r} at the end of this line.{hint}")


class Lines:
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
            first = first if pieces else number
            pieces.append(text.removesuffix("\\"))
            if not text.endswith("\\"):
                yield Line(" ".join(pieces), Place(self.file, first))
                pieces = []
        if pieces:
            raise Place(self.file, first).fault("The file ends in a line that is continued with a backslash.")

    def block(self, opening: str) -> tuple[str, str] | None:
        """After `{` or `@=tag`: the lines up to the one that closes it, and what follows on that one."""
        if opening != "{" and not opening.startswith("@="):
            return None
        closing, body = "}" if opening == "{" else f"@{opening[2:]}", list[str]()
        for _, physical in self._physical:
            word, _, rest = physical.strip().replace("\t", " ").partition(" ")
            if word.lower() == closing.lower():
                return "\n".join(body), rest
            body.append(physical)
        raise BadInput(f"This description is never closed by a line {excerpt(closing)}.")
