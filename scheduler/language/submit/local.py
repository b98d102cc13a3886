"""The submitter's side: the files, commands and environment that a description may ask for."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from typing import IO, NamedTuple

from scheduler.errors import BadInput
from scheduler.language.arguments import written_arguments
from scheduler.language.prose import excerpt
from scheduler.language.submit.limits import MAX_FILE_LINES, MAX_TEXT

OPENER: ContextVar[Callable[[str, int], int] | None] = ContextVar("opener", default=None)
"""Set by a process that reads for someone else, whose paths must not lead to its own streams and files."""


def stream_text(stream: IO[bytes], name: str) -> str:
    data = stream.read(MAX_TEXT + 1)
    if len(data) > MAX_TEXT:
        raise BadInput(f"{name} is larger than {MAX_TEXT:,} bytes.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput("This is not UTF-8 text. Save the file with the encoding UTF-8.", line, name) from None


def read_text(path: str, directory: str = "") -> str:
    """The text of a submit file or item list. `-` is the submitter's standard input."""
    if path == "-" and not OPENER.get():
        return stream_text(sys.stdin.buffer, "standard input")
    try:
        with open(os.path.join(directory, path), "rb", opener=OPENER.get()) as stream:
            return stream_text(stream, path)
    except OSError as error:
        raise BadInput(f"Cannot read {excerpt(path)}: {error.strerror}.") from None


def split_lines(text: str, file: str | None) -> list[str]:
    """Lines end as on any system. Unlike `str.splitlines`, no other character ends one."""
    if len(text) > MAX_TEXT:
        raise BadInput(f"The text is longer than {MAX_TEXT:,} characters.", None, file)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_FILE_LINES:
        raise BadInput(f"The text has more than {MAX_FILE_LINES:,} lines.", None, file)
    if fault := re.search("[\0\ud800-\udfff]", text):
        cause = "This holds a NUL character or is not UTF-8 text. Save the file with the encoding UTF-8."
        raise BadInput(cause, text.count("\n", 0, fault.start()) + 1, file)
    return text.split("\n")


class LocalSide(NamedTuple):
    directory: str
    environment: Mapping[str, str]

    def output_of(self, command: str) -> str:
        """Run a command, with no shell, in the submit folder."""
        import subprocess

        words, shown = written_arguments(command.strip()), excerpt(command.strip())
        if not words:
            raise BadInput("No command is named.")
        beside = os.path.join(self.directory, words[0])
        if os.path.isfile(beside) and os.access(beside, os.X_OK):
            words[0] = beside
        try:
            process = subprocess.Popen(
                words,
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
        except OSError as error:
            raise BadInput(f"Cannot run {shown}: {error.strerror}.") from None
        with process:  # closes the pipe, which ends a command that writes past the limit
            assert process.stdout
            text = stream_text(process.stdout, f"the output of {shown}")
        if process.returncode:
            raise BadInput(f"{shown} failed with status {process.returncode}.")
        return text

    def cached_output_of(self, command: str, cache: str | None) -> str:
        """For `include command into FILE`, which runs the command only while there is no such file."""
        if cache is None:
            return self.output_of(command)
        path = os.path.join(self.directory, cache)
        if not os.path.exists(path):
            text = self.output_of(command)
            try:
                with open(path, "w", encoding="utf-8", opener=OPENER.get()) as stream:
                    stream.write(text)
            except OSError as error:
                raise BadInput(f"Cannot write {excerpt(cache)}: {error.strerror}.") from None
        return read_text(cache, self.directory)

    def matching(self, patterns: list[str], kind: str) -> list[str]:
        """Paths in the order of the patterns, each once. Folders end in a slash, as in HTCondor."""
        import glob

        found: dict[str, None] = {}
        for pattern in patterns:
            for path in sorted(glob.glob(pattern, root_dir=self.directory)):
                folder = os.path.isdir(os.path.join(self.directory, path))
                if kind != ("files" if folder else "dirs"):
                    found[os.path.join(path, "") if folder else path] = None
        return list(found)


def matching_among(names: Collection[str], patterns: list[str], kind: str) -> list[str]:
    """As `LocalSide.matching`, in a folder that holds just the files with these names."""
    from fnmatch import fnmatchcase

    folders = {name[: slash.end()] for name in names for slash in re.finditer("/", name)}
    paths = sorted([*(names if kind != "dirs" else ()), *(folders if kind != "files" else ())])
    known, found = set(paths), dict[str, None]()
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]
    wild = {pattern for pattern in patterns if re.search(r"[*?[]", pattern)}
    if len(wild) > 1000 or sum(map(len, wild)) * len(paths) > 50_000_000:
        raise BadInput("queue matching has too many patterns for this many uploaded files.")

    def fits(path: str, wanted: list[str]) -> bool:
        parts = path.rstrip("/").split("/")
        return len(parts) == len(wanted) and all(
            fnmatchcase(part, it) and (it.startswith(".") or not part.startswith("."))
            for part, it in zip(parts, wanted, strict=True)
        )

    for pattern in dict.fromkeys(patterns):
        if pattern in wild:
            wanted = pattern.split("/")
            found |= dict.fromkeys(path for path in paths if fits(path, wanted))
        else:
            found |= dict.fromkeys(known & {pattern, f"{pattern}/"})
    return list(found)


def needs_local(local: LocalSide | None, feature: str) -> LocalSide:
    if local is None:
        raise BadInput(
            f"{feature} needs the submitter's files or environment, so it works only with condor_submit."
        )
    return local
