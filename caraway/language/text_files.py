"""Reads the text of a user's file, within limits, and splits it into lines."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import IO

from caraway.errors import BadInput
from caraway.language.prose import excerpt

MAX_TEXT = 64_000_000  # characters of one file, and of a description with its includes and item lists
MAX_FILE_LINES = 5_000_000
_SURROGATE = "[\ud800-\udfff]"

OPENER: ContextVar[Callable[[str, int], int] | None] = ContextVar("opener", default=None)
"""The `opener` for every file that a description names.

The agent sets it when it reads for a user, so that a path such as /dev/stdin cannot reach its own streams.
"""


def stream_text(stream: IO[bytes], name: str, comment_marks: tuple[str, ...] = ()) -> str:
    """Read and decode a stream. Bytes that are not UTF-8 are refused, except in comment lines."""
    data = stream.read(MAX_TEXT + 1)
    if len(data) > MAX_TEXT:
        raise BadInput(f"{name} is larger than {MAX_TEXT:,} bytes.")
    text = data.decode("utf-8-sig", "surrogateescape")
    if text.isascii() or not re.search(_SURROGATE, text):
        return text
    for line in re.finditer(r"[^\r\n]+", text):
        if re.search(_SURROGATE, line[0]) and not line[0].lstrip().startswith(comment_marks):
            number = text.count("\n", 0, line.start()) + 1
            raise BadInput("This is not UTF-8 text. Save the file with the encoding UTF-8.", number, name)
    return re.sub(_SURROGATE, "\ufffd", text)


def check_file_name(path: str) -> None:
    if not path.isascii() and re.search(_SURROGATE, path):
        shown = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
        raise BadInput(f"The name of the file {excerpt(shown, 200)} is not UTF-8. Rename the file.")


def read_text(path: str, directory: str = "", comment_marks: tuple[str, ...] = ("#",)) -> str:
    """The text of a submit file, DAG file or item list. `-` is the submitter's standard input."""
    if path == "-" and not OPENER.get():
        return stream_text(sys.stdin.buffer, "standard input", comment_marks)
    try:
        with open(os.path.join(directory, path), "rb", opener=OPENER.get()) as stream:
            return stream_text(stream, path, comment_marks)
    except OSError as error:
        raise BadInput(f"Cannot read {excerpt(path)}: {error.strerror}.") from None


def split_lines(text: str, file: str | None) -> list[str]:
    """Split at LF, CRLF and CR. Unlike `str.splitlines`, no other character ends a line."""
    if len(text) > MAX_TEXT:
        raise BadInput(f"The text is longer than {MAX_TEXT:,} characters.", None, file)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_FILE_LINES:
        raise BadInput(f"The text has more than {MAX_FILE_LINES:,} lines.", None, file)
    if bad_character := re.search("[\0\ud800-\udfff]", text):
        cause = "This holds a NUL character or is not UTF-8 text. Save the file with the encoding UTF-8."
        raise BadInput(cause, text.count("\n", 0, bad_character.start()) + 1, file)
    return text.split("\n")
