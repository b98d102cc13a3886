"""Reads the text of a user's file, within limits, and splits it into lines."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import IO

from scheduler.errors import BadInput
from scheduler.language.prose import excerpt

MAX_TEXT = 64_000_000  # characters of one file, and of a description with its includes and item lists
MAX_FILE_LINES = 5_000_000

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
    """The text of a submit file, DAG file or item list. `-` is the submitter's standard input."""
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
