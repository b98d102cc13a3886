"""Reads pip's requirements files, far enough to find the other files that they name."""

from __future__ import annotations

import codecs
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from caraway.errors import BadInput
from caraway.language.prose import excerpt
from caraway.language.text_files import OPENER, split_lines
from caraway.language.urls import is_url

MOST_BYTES = 4_000_000  # of a requirements file, with those that it includes
MOST_FILES = 100
MOST_LINES = 100_000
LONGEST_OPTIONS = 10_000  # characters of one line
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_EDITABLE = re.compile(r"-e\s*|--editable[=\s]\s*")
_NAMED = re.compile(r"[\w.-]++\s*+(\[[^\]]*+\])?\s*+@\s*+")
_END_OF_PATH = re.compile(r"\[[\w\s,.-]*+\](?=\s|;|$)|;|\s--|#|$")
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_SHORT_OPTIONS = {"-r": "--requirement", "-c": "--constraint", "-f": "--find-links", "-i": "--index-url"}
_WITH_VALUE = {*_SHORT_OPTIONS.values(), "--extra-index-url", "--no-binary", "--only-binary"}
_WITH_VALUE |= {"--trusted-host", "--use-feature"}
# uv takes these only on its command line
_AS_FLAGS = {"--pre": "--prerelease=allow", "--require-hashes": "--require-hashes"}
_WITHOUT_EFFECT = ("--prefer-binary", "--use-feature")


class Line(NamedTuple):
    """A line of a requirements file. If it names a local file or folder, that stands before `rest`."""

    text: str
    path: str = ""
    rest: str = ""
    is_package: bool = False  # rather than a folder in which to look for packages


def read_text(path: str, most_bytes: int) -> str:
    """A file's text. PowerShell writes `pip freeze > requirements.txt` in UTF-16."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise BadInput(f"{path} is not a file.")
        with open(path, "rb", opener=OPENER.get()) as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {excerpt(path, 300)}: {error.strerror}.") from None
    if len(data) > most_bytes:
        raise BadInput(f"{path} is larger than {most_bytes:,} bytes.")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def archives_in(folder: str) -> list[str]:
    """The names of the packages in a folder of `--find-links`."""
    return sorted(name for name in os.listdir(folder) if name.endswith(_ARCHIVES))


def is_remote(text: str) -> bool:
    return is_url(text) and not text.startswith("file:")


@dataclass
class Requirements:
    """What some requirements files ask for, with their includes in place, and with no comments."""

    folder: str  # the job's working directory
    variables: Mapping[str, str] | None  # for ${NAME}. None: not known yet, so such lines are passed over
    root: str = "/"  # nothing outside it is looked at
    wanted: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)  # for uv
    secrets: set[str] = field(default_factory=set)  # the values of the variables that were used
    named: dict[str, None] = field(default_factory=dict)  # the paths that were found, in order
    _included: set[tuple[str, bool]] = field(default_factory=set)
    _size: int = 0

    def add_file(self, path: str, constrains: bool = False) -> None:
        if (path, constrains) in self._included:
            return
        self._included.add((path, constrains))
        text = read_text(path, MOST_BYTES)
        self._size += len(text)
        if len(self._included) > MOST_FILES or self._size > MOST_BYTES:
            raise BadInput(f"Its includes come to more than {MOST_FILES} files or {MOST_BYTES:,} bytes.")
        lines = split_lines(text, path)
        if len(lines) > MOST_LINES:
            raise BadInput(f"{path} has more than {MOST_LINES:,} lines.")
        self.add_lines(lines, path, constrains)

    def add_lines(self, lines: Iterable[str], file: str, constrains: bool = False) -> None:
        pieces: list[str] = []
        for number, line in enumerate([*lines, ""], 1):
            piece = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
            pieces.append(piece.removesuffix("\\"))
            if piece.endswith("\\"):
                continue
            whole, pieces = "".join(pieces).strip(), []
            try:
                self._add_line(whole, file, constrains)
            except BadInput as error:
                raise error if error.file else BadInput(error.cause, number, file) from None

    def locate(self, name: str, file: str) -> str:
        """The path of what a file names. It is beside that file, or else in the job's working directory."""
        if name.startswith("file:"):
            name = unquote(re.sub("^file:(//(localhost)?)?", "", name))
        if self.variables is None and name.startswith("/"):
            return name  # the job's machine may have what the submitter's lacks
        for folder in (os.path.dirname(file), self.folder):
            path = os.path.normpath(os.path.join(folder, name))
            if os.path.join(path, "").startswith(os.path.join(self.root, "")) and os.path.exists(path):
                self.named[path] = None
                return path
        may_be_unsent = self.variables is not None and not name.startswith("/")
        hint = " If this line is newer than the job, submit the job again." if may_be_unsent else ""
        raise BadInput(f"There is no file or folder {excerpt(name, 300)!r}.{hint}")

    def _add_line(self, line: str, file: str, constrains: bool) -> None:
        if not line or (self.variables is None and _VARIABLE.search(line)):
            return
        if line == "@EXPLICIT":
            raise BadInput("This is conda's list of packages. Use `conda env export > environment.yml`.")
        line = _VARIABLE.sub(self._value_of, line)
        # An edit to a local package gives a new environment, so none has to be editable
        if editable := _EDITABLE.match(line):
            line = line[editable.end() :]
        if line.startswith("-"):
            for option, value in _options(line):
                self._add_option(option, value, file, constrains)
        else:
            package = self._package(line, file, is_editable=bool(editable))
            (self.constraints if constrains else self.wanted).append(package)

    def _value_of(self, variable: re.Match[str]) -> str:
        value = (self.variables or {}).get(variable[1])
        if value is None:
            raise BadInput(f"The job's environment has no variable {variable[1]}.")
        self.secrets.add(value)
        return value

    def _add_option(self, option: str, value: str, file: str, constrains: bool) -> None:
        if option in ("--requirement", "--constraint"):
            if is_remote(value):
                raise BadInput("A file cannot be included by URL, since a change to it would go unseen.")
            path = self.locate(value, file)
            if path in self.named:
                self.add_file(path, option == "--constraint")
        elif option == "--find-links" and not is_remote(value):
            self.wanted.append(Line(f"{option} ", self.locate(value, file)))
        elif option.endswith("index-url") and not (is_remote(value) or value.startswith(("/", "file:/"))):
            raise BadInput(f"{option} needs a URL or an absolute path.")
        elif option == "--trusted-host":
            self.flags.append(f"--allow-insecure-host={value}")
        elif option in _AS_FLAGS:
            self.flags.append(_AS_FLAGS[option])
        elif option not in _WITHOUT_EFFECT:
            self.wanted.append(Line(f"{option} {value}".rstrip()))

    def _package(self, line: str, file: str, is_editable: bool) -> Line:
        start = named.end() if (named := _NAMED.match(line)) else 0
        end = next(_END_OF_PATH.finditer(line, start)).start()
        name = line[start:end].strip()
        is_path = "/" in name or name.startswith((".", "file:")) or name.endswith(_ARCHIVES)
        if is_remote(name) or not (is_path or is_editable):
            return Line(line)
        path = self.locate(name, file)
        if os.path.commonpath([path, self.folder]) == path:
            raise BadInput(
                f"The package {excerpt(name)!r} holds the job's own folder, which changes with every job. "
                "Name a wheel of it (`uv build --wheel` makes one), or take this line out."
            )
        return Line(line[:start], path, line[end:].replace(";", " ;", 1), is_package=True)


def _options(line: str) -> Iterable[tuple[str, str]]:
    """Each option of a line, by its long name, and its value."""
    if len(line) > LONGEST_OPTIONS:
        raise BadInput(f"A line of options has more than {LONGEST_OPTIONS:,} characters.")
    try:
        words = iter(shlex.split(line))
    except ValueError:
        raise BadInput("A quote is never closed.") from None
    for word in words:
        if word[:2] in _SHORT_OPTIONS:
            option, value = _SHORT_OPTIONS[word[:2]], word[2:].removeprefix("=")
        else:
            option, _, value = word.partition("=")
        if option in _WITH_VALUE:
            value = value or next(words, "")
            if not value:
                raise BadInput(f"{option} needs a value.")
        elif option not in ("--no-index", *_AS_FLAGS, *_WITHOUT_EFFECT):
            raise BadInput(f"{excerpt(option)!r} is not an option of a requirements file.")
        yield option, value
