"""Reads and writes the text of configuration files."""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.conditionals import Branches, conditional, version_holds
from caraway.language.config.macros import MAX_TOTAL, NAME, Macros, substitute, with_earlier_value
from caraway.language.config.templates import TEMPLATES
from caraway.language.lookalikes import LOOKALIKE, UNSEEN, refuse_lookalikes
from caraway.language.text_files import read_text

MAX_CHARACTERS = 1_000_000  # of a file and all that it includes
MAX_KNOBS = 10_000
MAX_INCLUDES = 100
MAX_CONDITIONS = 1_000

_ASSIGNMENT = re.compile(rf"({NAME})\s*(@?=)(.*)", re.DOTALL)
_STATEMENT = re.compile(r"@?(use|include|error|warning)\b([^:=]*):(.*)", re.IGNORECASE)
_TEMPLATE = re.compile(r"(\w+)\s*(?:\(((?:[^()]|\([^()]*\))*+)\))?")


@dataclass(frozen=True)
class Assignment:
    """A knob's last value, with its macros unexpanded, and where it was set."""

    name: str
    text: str
    line: int | None = None
    file: str | None = None


@dataclass
class ConfigFile:
    assignments: dict[str, Assignment] = field(default_factory=dict)  # by upper-case name
    skipped: list[str] = field(default_factory=list)  # lines that were understood and not acted on
    consulted: set[str] = field(default_factory=set)  # the macros that its `if` and `include` lines read

    @property
    def texts(self) -> dict[str, str]:
        return {name: assignment.text for name, assignment in self.assignments.items()}


def parse_text(text: str, earlier: Mapping[str, str] | None = None) -> ConfigFile:
    """Read text that was sent to the server, which may not reach its files or its environment."""
    reader = _Reader(earlier or {})
    reader.read(text, None)
    return reader.result


def parse_file(path: Path, earlier: Mapping[str, str] | None = None) -> ConfigFile:
    """Read a file named by whoever starts the server, with its `include` lines and `$ENV`."""
    reader = _Reader(earlier or {})
    reader.include(path)
    return reader.result


def format_knob(name: str, text: str) -> str:
    """The lines that read back as this value."""
    if "\n" not in text and "\r" not in text and not text.endswith("\\"):
        return f"{name} = {text}".rstrip()
    marker = "end"
    while f"@{marker}" in text:
        marker += "_"
    return f"{name} @={marker}\n{text}\n@{marker}"


def flag_of(text: str) -> bool | None:
    """The truth of a word or a constant expression, or None if it is neither."""
    if text.lower() in ("yes", "t", "no", "f", ""):
        return text.lower() in ("yes", "t")
    number = number_of(text)
    return None if number is None else number != 0


def number_of(text: str) -> float | None:
    """The finite value of a constant expression such as `20 * 60`, or None."""
    try:
        classads.check(text)
    except BadInput:
        return None
    value = classads.evaluate(text)
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None


Lines = Iterator[tuple[int, str]]


def _join_continued(first: str, lines: Lines) -> str:
    """Join a line that ends in a backslash to those that continue it, skipping comments."""
    pieces = [first]
    while pieces[-1].endswith("\\"):
        pieces[-1] = pieces[-1][:-1]
        following = (line.strip() for _, line in lines if not line.lstrip().startswith("#"))
        pieces.append(next(following, ""))
    return "".join(pieces)


def _read_block(marker: str, lines: Lines) -> str:
    """The value of `NAME @=marker`: the lines up to `@marker`."""
    body: list[str] = []
    for _, line in lines:
        if line.strip() == f"@{marker}":
            return "\n".join(body)
        if not line.lstrip().startswith("#"):
            body.append(line.rstrip())
    raise BadInput(f"This value never ends: add a line that says @{marker}.")


class _Reader:
    """Collects the assignments of one configuration and its includes, and enforces the size limits."""

    def __init__(self, earlier: Mapping[str, str]) -> None:
        self.result = ConfigFile()
        self._knobs: ChainMap[str, str] = ChainMap({}, dict(earlier))
        self._characters = 0
        self._includes = 0
        self._conditions = 0
        self._expanded_characters = 0
        self._reading: list[Path] = []

    def include(self, path: Path) -> None:
        self._includes += 1
        if path.resolve() in self._reading:
            raise BadInput(f"{path} includes itself.")
        if self._includes > MAX_INCLUDES:
            raise BadInput(f"More than {MAX_INCLUDES} files are included.")
        text = read_text(str(path))
        self._reading.append(path.resolve())
        self.read(text, path)
        self._reading.pop()

    def read(self, text: str, path: Path | None) -> None:
        self._count_read(text)
        file = str(path) if path else None
        if "\0" in text:
            raise BadInput("The text holds a NUL character. Save it as UTF-8.", file=file)
        lines: Lines = enumerate(re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff")), 1)
        branches = self._branches(path)
        for number, line in lines:
            if line.strip() and not line.lstrip().startswith("#"):
                try:
                    self._read_line(_join_continued(line.strip(), lines), number, path, lines, branches)
                except BadInput as error:
                    if error.line:
                        raise
                    raise BadInput(error.cause, number, file) from None
        branches.finish(file)

    def _branches(self, path: Path | None) -> Branches:
        return Branches(lambda test: self._holds(self._expand(test, path)))

    def _count_read(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise BadInput(f"The configuration is longer than {MAX_CHARACTERS:,} characters.")

    def _read_line(self, line: str, number: int, path: Path | None, lines: Lines, branches: Branches) -> None:
        if branch := conditional(line):
            refuse_lookalikes(line, "the line", UNSEEN)
            if not branch.has_condition and branch.rest and not branch.rest.startswith("#"):
                raise BadInput(f"Nothing may follow `{branch.word}`. For another condition, write `elif`.")
            branches.follow(branch, number)
        elif found := _ASSIGNMENT.fullmatch(line):
            text = _read_block(found[3].strip(), lines) if found[2] == "@=" else found[3]
            if branches.active:
                self._assign(found[1], text, number, path)
        elif not branches.active or (line.startswith("[") and line.endswith("]")):  # [headings] are comments
            return
        elif found := _STATEMENT.fullmatch(line):
            refuse_lookalikes(line, "the line", UNSEEN)
            self._run_statement(found[1].lower(), found[2].strip(), found[3].strip(), number, path)
        else:
            refuse_lookalikes(line, "the line", LOOKALIKE)
            raise BadInput(f"Expected NAME = value, and found: {line[:60]}")

    def _assign(self, name: str, text: str, number: int, path: Path | None) -> None:
        written = _with_environment(text, path)
        earlier = self._knobs.get(name.upper(), "")
        text = with_earlier_value(name, written, earlier)
        self._count_expanded(max(0, len(text) - len(earlier)))
        self._knobs[name.upper()] = text
        self.result.assignments[name.upper()] = Assignment(name, text, number, str(path) if path else None)
        if len(self.result.assignments) > MAX_KNOBS:
            raise BadInput(f"The configuration sets more than {MAX_KNOBS:,} knobs.")

    def _expand(self, text: str, path: Path | None) -> str:
        macros = Macros(self._knobs)
        expanded = macros.expand(_with_environment(text, path)).strip()
        self.result.consulted |= macros.used
        self._count_expanded(macros.characters_built)
        return expanded

    def _count_expanded(self, characters: int) -> None:
        self._expanded_characters += characters
        if self._expanded_characters > MAX_TOTAL:
            raise BadInput(f"The macros expand to more than {MAX_TOTAL:,} characters in all.")

    def _holds(self, condition: str) -> bool:
        """The truth of an `if` condition whose macros are expanded."""
        self._conditions += 1
        if self._conditions > MAX_CONDITIONS:
            raise BadInput(f"The configuration has more than {MAX_CONDITIONS:,} conditions.")
        negated = condition.startswith("!")
        plain = condition.removeprefix("!").strip()
        word, _, name = plain.replace("\t", " ").partition(" ")
        if word.lower() == "defined":
            return negated != bool(self._knobs.get(name.strip().upper()))
        if (truth := version_holds(plain)) is not None:
            return negated != truth
        if plain.isalpha() or not plain:
            truth = flag_of(plain)
        else:
            negated = False
            truth = flag_of(condition)
        if truth is None:
            refuse_lookalikes(condition, "the condition", LOOKALIKE)
            raise BadInput(f"The condition {condition[:60]} is neither true nor false.")
        return negated != truth

    def _run_statement(self, word: str, option: str, rest: str, number: int, path: Path | None) -> None:
        if word == "use":
            self._use(option, rest, number, path)
        elif word == "error":
            raise BadInput(self._expand(rest, path))
        elif word == "warning":
            self.result.skipped.append(f"warning : {rest}")
        elif "command" in option.lower() or rest.endswith("|"):
            raise BadInput("`include command` is not supported. Save the command's output, and include that.")
        elif path is None:
            raise BadInput("`include` works only in a file given to `caraway up --config`. Paste the text.")
        else:
            included = path.parent / self._expand(rest, path)
            if option.lower() != "ifexist" or included.exists():
                self.include(included)

    def _use(self, category: str, templates: str, number: int, path: Path | None) -> None:
        if not category or not templates:
            raise BadInput("Expected use CATEGORY : Template, such as use FEATURE : StaticSlots.")
        for name, arguments in _TEMPLATE.findall(templates):
            template = TEMPLATES.get((category.upper(), name.upper()))
            if template is None:
                self.result.skipped.append(f"use {category} : {name}")
                continue
            text = template(*(argument.strip() for argument in arguments.split(",")))
            self._count_read(text)
            lines: Lines = enumerate(text.strip().splitlines())
            for _, line in lines:
                self._read_line(
                    _join_continued(line.strip(), lines), number, path, lines, self._branches(path)
                )


def _with_environment(text: str, path: Path | None) -> str:
    """Resolve $ENV now, since the processes that read the knob later have other environments."""

    def replace(function: str, body: str) -> str | None:
        if function != "ENV":
            return None
        if path is None:
            raise BadInput(f"$ENV({body}) works only in a file given to `caraway up --config`.")
        name, _, default = body.partition(":")
        return os.environ.get(name.strip(), default)

    return substitute(text, replace)
