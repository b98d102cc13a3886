"""A command as people type it at a shell, turned into the lines of a submit file.

One that is just a program and its words runs directly. Anything more is given to /bin/sh. Either way each
value of a list is one word, whatever it holds.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language.arguments import join_new
from caraway.language.submit import literal_text

_MACRO = re.compile(r"(\$\((?:Item|ItemIndex|Row|Step|Process|ProcId|Cluster|ClusterId)\))", re.IGNORECASE)
_ITEM = re.compile(r"\$\(Item\)", re.IGNORECASE)
# A quoted string, an escaped character, or a run of bare text
_PIECE = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\]+""")
_EMPTY_MACRO = "$SUBSTR(DOLLAR,1)"  # expands to nothing


class Command(NamedTuple):
    lines: list[str]
    rows: list[str]
    """The values, as the rows of a queue statement."""
    program: str
    """Empty if the shell runs it."""


def translate(command: str, values: list[str], uploaded: Collection[str]) -> Command:
    """Turn a command and its list of values into submit lines. With no $(Item), the value goes last."""
    if values and not _ITEM.search(command):
        command += " $(Item)"
    if _ITEM.search(command) and not values:
        raise BadInput("The command uses $(Item), and the list of values is empty.")
    try:
        program, *words = shlex.split(command)
    except ValueError:
        raise BadInput("The command has a quote that is never closed, or ends in a backslash.") from None
    pieces = _PIECE.findall(command)
    if program.removeprefix("./") in uploaded:
        program = program.removeprefix("./")
    is_plain_program = (
        ("/" in program or program in uploaded) and "=" not in program and not _MACRO.search(program)
    )
    if not is_plain_program or any(map(_needs_shell, pieces)):
        script = "".join(map(_outside_quotes, pieces))
        if lists_files(values, uploaded):  # the rows must be bare names, so the script has the quotes
            script = _ITEM.sub(r"'\g<0>'", script)
            rows = [_queue_row(value) for value in values]
        else:
            rows = [_queue_row(shlex.quote(value)) for value in values]
        return Command([f"shell = {_escaped(script)}"], rows, program="")
    lines = [f"executable = {literal_text(program)}"]
    if words:
        lines.append(f"arguments = {_escaped(quoted_arguments(words))}")
    rows = [_queue_row(value.replace("'", "''").replace('"', '""')) for value in values]
    return Command(lines, rows, program)


def lists_files(values: list[str], uploaded: Collection[str]) -> bool:
    """Whether each value is an uploaded file, with a name that reads the same in a command and in a list."""
    return bool(values) and all(value in uploaded and not re.search("['\",]", value) for value in values)


def _needs_shell(piece: str) -> bool:
    if piece[0] in "'\\":
        return False
    special = r"[$`]" if piece[0] == '"' else r"[$`|&;<>()*?\[~#]"
    return bool(re.search(special, _MACRO.sub("", piece)))


def _outside_quotes(piece: str) -> str:
    """Move each $(Item) outside the quotes of a piece, since values come with quotes of their own."""
    return _ITEM.sub(rf"{piece[0]}\g<0>{piece[0]}", piece) if piece[0] in "'\"" else piece


def quoted_arguments(words: list[str]) -> str:
    """The value of an `arguments =` line as a person would write it, with quotes round whole words."""
    return '"' + " ".join(map(_quoted_word, words)).replace('"', '""') + '"'


def _quoted_word(word: str) -> str:
    bare = join_new([word]) == word and not _ITEM.search(word)
    return word if bare else "'" + word.replace("'", "''") + "'"


def _escaped(text: str) -> str:
    """Escape every $ except those of the macros that number and name a job, which submitting expands."""
    return "".join(part if index % 2 else literal_text(part) for index, part in enumerate(_MACRO.split(text)))


def _queue_row(value: str) -> str:
    """A value as a row of a queue statement, where a leading # is a comment and ) ends the list."""
    prefix = _EMPTY_MACRO if value.startswith(("#", ")")) else ""
    return prefix + literal_text(value)
