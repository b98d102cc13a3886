"""Reads a DAG's files on the machine that it is submitted from. The command and the agent use this."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from caraway.language.dag.lines import COMMENT_MARKS
from caraway.language.dag.reader import collect, rescue_path
from caraway.language.dag.workflow import Options, Sources, Workflow
from caraway.language.text_files import read_text


def rescue_numbers(files: list[str], directory: str) -> list[int]:
    """The numbers of the DAG's rescue files that exist, in order."""
    folder, stem = os.path.split(os.path.join(directory, rescue_path(files, 0).removesuffix("000")))
    pattern = re.compile(rf"{re.escape(stem)}([0-9]{{3}})")
    with suppress(OSError):  # reading the DAG file itself will name the cause
        return sorted(int(match[1]) for match in map(pattern.fullmatch, os.listdir(folder)) if match)
    return []


def gather(
    files: list[str], directory: str, options: Options, rescue: int | None = None
) -> tuple[Sources, Workflow]:
    """Read a DAG from disk. `rescue` is the rescue file to resume from: 0 for none, None for the latest."""
    latest = max(rescue_numbers(files, directory), default=0)

    def text_of(path: str) -> str:
        return read_text("./-" if path == "-" else path, directory, COMMENT_MARKS)

    sources, workflow = collect(files, text_of, options, latest if rescue is None else rescue)
    sources.latest_rescue = latest
    return sources, workflow
