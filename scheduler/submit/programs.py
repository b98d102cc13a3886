"""The programs and scripts that a command starts, as far as its words tell."""

from __future__ import annotations

import posixpath
import re
import shlex
from typing import NamedTuple

_INTERPRETER = re.compile(r"python[\d.]*|sh|bash|perl|ruby|julia|node|Rscript")
_LAUNCHER = re.compile(r"env|nice|nohup|stdbuf|taskset|time|timeout|xargs|mpirun|mpiexec")
_PLAIN_WORD = re.compile(r"[\w./][\w./+ -]*")
_SHELL_WORDS = re.compile(  # those that the shell has no program for
    r"\.|alias|case|cd|command|eval|exec|exit|export|for|getopts|hash|if|jobs|read|readonly|set|shift|source"
    r"|time|times|trap|type|ulimit|umask|unset|until|wait|while"
)
_FURTHER_COMMAND = re.compile(r"[;|`\n]|(?<![<>])&|\$\(")


class Program(NamedTuple):
    name: str
    script: str
    """The file that it is to run, if it is an interpreter."""
    by_shell: bool = False
    """A shell looks for a bare name only on its PATH, and not in the working directory."""


def started_by(words: list[str]) -> tuple[list[Program], bool]:
    """The command's program, and the first that its shell script runs. Also whether those are all."""
    first = Program(words[0], _script(words))
    if words[:2] != ["/bin/sh", "-c"] or len(words) < 3:
        return [first], not _is_launcher(first)
    lexer = shlex.shlex(words[2], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        inner = list(lexer)
    except ValueError:
        return [first], False
    if not inner or not _PLAIN_WORD.fullmatch(inner[0]) or _SHELL_WORDS.fullmatch(inner[0]):
        return [first], False
    second = Program(inner[0], _script(inner), by_shell=True)
    return [first, second], not _is_launcher(second) and not _FURTHER_COMMAND.search(words[2])


def _is_launcher(program: Program) -> bool:
    """Whether it starts another program, which is somewhere among its arguments."""
    return bool(_LAUNCHER.fullmatch(posixpath.basename(program.name)))


def _script(words: list[str]) -> str:
    program, argument, *_ = *words, ""
    is_file = _PLAIN_WORD.fullmatch(argument) and not argument.isdecimal()  # as in 2>&1
    return argument if is_file and _INTERPRETER.fullmatch(posixpath.basename(program)) else ""
