"""The DAG commands that apply to one node, or to ALL_NODES.

Each function parses its line once. It returns the node's name, and a Change to apply to each node that the
name stands for.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from caraway.errors import BadInput
from caraway.language.dag.limits import MAX_NAME
from caraway.language.dag.lines import Line
from caraway.language.dag.workflow import Kind, Node, Script
from caraway.language.prose import excerpt

Change = Callable[[Node], None]
NODE = "a node's name"

_VARIABLE = re.compile(r'[ \t]*+([^ \t="]++)[ \t]*+=[ \t]*+"((?:[^"\\]++|\\.)*+)"')
_VARIABLE_NAME = re.compile(r"\+?[\w.]+", re.ASCII)
_ESCAPE = re.compile(r'\\(["\\])')


def _set_work(**fields: object) -> Change:
    """A Change that sets these fields of a node's Work."""

    def change(node: Node) -> None:
        for name, value in fields.items():
            setattr(node.work, name, value)

    return change


def _unless_final(command: str, change: Change) -> Change:
    """The same Change, but refused for the FINAL node."""

    def checked(node: Node) -> None:
        if node.kind == Kind.FINAL:
            raise BadInput(f"{command} cannot be used on the FINAL node {excerpt(node.name)}.")
        change(node)

    return checked


def category_name(line: Line) -> str:
    name = line.word("a category")
    if len(name) > MAX_NAME:
        raise BadInput(f"A category's name may have at most {MAX_NAME:,} characters.")
    return name


def _variables(line: Line) -> tuple[str, Change]:
    name = line.word(NODE)
    appending = line.keyword("PREPEND", "APPEND") == "APPEND"
    text = line.rest()
    position = 0
    pairs: dict[str, str] = {}
    while position < len(text) or not pairs:
        if not (pair := _VARIABLE.match(text, position)):
            found = excerpt(text[position:].strip())
            raise BadInput(f'Expected name="value", in straight double quotes, and found {found!r}.')
        if not _VARIABLE_NAME.fullmatch(pair[1]) or pair[1].lower().startswith("queue"):
            raise BadInput(f"{excerpt(pair[1])!r} cannot be the name of a variable.")
        pairs.pop(pair[1], None)
        pairs[pair[1]] = _ESCAPE.sub(r"\1", pair[2])
        position = pair.end()

    def change(node: Node) -> None:
        # Each variable moves to the end, so that it overrides the same name in another letter case
        for key, value in pairs.items():
            node.work.prepended.pop(key, None)
            node.work.appended.pop(key, None)
            variables = node.work.appended if appending else node.work.prepended
            variables[key] = value

    return name, change


def _script(line: Line) -> tuple[str, Change]:
    status = None
    seconds = 0
    file = ""
    while option := line.keyword("DEFER", "DEBUG"):
        if option == "DEFER":
            status = line.integer("an exit code")
            seconds = line.integer("a number of seconds", 0)
            continue
        file = line.word("a file")
        if not line.keyword("STDOUT", "STDERR", "ALL"):
            raise BadInput("DEBUG takes a file, and then STDOUT, STDERR or ALL.")
    when = line.keyword("PRE", "POST", "HOLD")
    if when is None:
        raise BadInput("SCRIPT must be followed by PRE or POST.")
    if when == "HOLD":
        raise BadInput("HOLD scripts are not supported.")
    name = line.word(NODE)
    program = line.word("a program")
    command = [program, *re.findall(r"[^ \t]+", line.rest())]
    return name, _set_work(**{when.lower(): Script(command, status, seconds, file)})


def _retry(line: Line) -> tuple[str, Change]:
    name = line.word(NODE)
    retries = line.integer("a number of retries", 0)
    unless = line.integer("an exit code") if line.keyword("UNLESS-EXIT") else None
    fields = {"retries": retries} if unless is None else {"retries": retries, "unless_exit": unless}
    return name, _unless_final("RETRY", _set_work(**fields))


def _abort(line: Line) -> tuple[str, Change]:
    name = line.word(NODE)
    code = line.integer("an exit code")
    result = line.integer("the DAG's exit code", 0, 255) if line.keyword("RETURN") else None
    return name, _unless_final("ABORT-DAG-ON", _set_work(abort_on=code, abort_return=result))


def _pre_skip(line: Line) -> tuple[str, Change]:
    return line.word(NODE), _set_work(pre_skip=line.integer("an exit code", 1, 255))


def _priority(line: Line) -> tuple[str, Change]:
    name = line.word(NODE)
    priority = line.integer("a priority")
    return name, _unless_final("PRIORITY", lambda node: setattr(node, "priority", priority))


def _category(line: Line) -> tuple[str, Change]:
    name = line.word(NODE)
    category = category_name(line)
    return name, _unless_final("CATEGORY", lambda node: setattr(node, "category", category))


def _done(line: Line) -> tuple[str, Change]:
    return line.word(NODE), _unless_final("DONE", lambda node: setattr(node, "done", True))


NODE_COMMANDS: dict[str, Callable[[Line], tuple[str, Change]]] = {
    "VARS": _variables,
    "SCRIPT": _script,
    "RETRY": _retry,
    "ABORT-DAG-ON": _abort,
    "PRE-SKIP": _pre_skip,
    "PRIORITY": _priority,
    "CATEGORY": _category,
    "DONE": _done,
}
