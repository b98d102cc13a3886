"""Turns the text of a submit description into a Description."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Sequence

from caraway.errors import BadInput
from caraway.language.conditionals import Branches, conditional
from caraway.language.lookalikes import LOOKALIKE, refuse_lookalikes
from caraway.language.prose import excerpt
from caraway.language.submit import limits, queue
from caraway.language.submit.commands.credentials import note_usual_paths
from caraway.language.submit.conditions import holds
from caraway.language.submit.description import Description, Setting, Statement, check_count
from caraway.language.submit.environment import capture_environment
from caraway.language.submit.lines import Lines
from caraway.language.submit.local import LocalSide, needs_local
from caraway.language.submit.macros import Macros, built_in, with_earlier_value
from caraway.language.submit.platforms import own_platform
from caraway.language.submit.proofreader import Proofreader
from caraway.language.text_files import MAX_TEXT, read_text

_ASSIGNMENT = re.compile(r"((?>(?:[^\s=:@$]++|\$\w*\([^()]*\)){1,1000}))\s*+(@?=)\s*+(.*)", re.DOTALL)
_NAME = re.compile(r"\+?[\w.]+", re.ASCII)
_IDS_BEFORE_ANY_JOB = {  # as in HTCondor
    **dict.fromkeys(("cluster", "clusterid"), "1"),
    **dict.fromkeys(("process", "procid", "step", "row", "itemindex"), "0"),
}
_QUEUE = re.compile(r"(?:queue|iterate)(?:\s+(.*))?", re.IGNORECASE)
_DIRECTIVE = re.compile(r"@?(include|error|warning|use)\b([^:=]*):(.*)", re.IGNORECASE)


def parse(
    text: str,
    *,
    local: LocalSide | None = None,
    uploaded: Collection[str] = (),
    file: str | None = None,
    before: Sequence[str] = (),
    append: Sequence[str] = (),
    queue: str | None = None,
    warn_unused: bool = True,
) -> Description:
    """Read a description. Without `local`, whatever needs the submitter's side is refused by name.

    The lines of `before` precede the text, those of `append` precede each queue statement, and `queue` is the
    statement for a text that has none. `queue matching` looks among the `uploaded` names, if there are any.
    """
    appended = [line for line in append if not is_queue(line)]
    queue_lines = [line for line in append if is_queue(line)]
    if queue is not None:
        queue_lines.append(queue if is_queue(queue) else f"queue {queue}")
    reader = _Reader(local, uploaded, file, appended)
    for line in before:
        reader.read_argument(line)
    reader.read(text, file)
    if queue_lines and reader.statements:
        raise BadInput("-queue cannot be used with a description that has a queue statement.", None, file)
    for line in queue_lines:
        reader.read_argument(line)
    return reader.finish(warn_unused)


def is_queue(line: str) -> bool:
    """Whether the line is a queue statement, rather than an assignment to a macro named queue."""
    return bool(_QUEUE.fullmatch(line.strip().partition("\n")[0])) and not _ASSIGNMENT.match(line.strip())


class _Reader:
    """Collects the statements of one description and its includes, and enforces the size limits."""

    def __init__(
        self, local: LocalSide | None, uploaded: Collection[str], file: str | None, appended: list[str]
    ) -> None:
        self.statements: list[Statement] = []
        self._local = local
        self._uploaded = uploaded
        self._file = file
        self._appended = appended
        self._settings: dict[str, Setting] = {}
        self._pending: dict[str, Setting] = {}  # set since the last queue statement
        self._platform = own_platform() if local else None
        self._built_in = built_in(time.time(), file, self._platform)
        self._seed = int.from_bytes(os.urandom(6))
        self._proofreader = Proofreader()
        self._including: list[str] = []
        self._appending = False
        self._includes = 0
        self._characters = 0
        self._lines = 0
        self._jobs = 0

    def _macros(self) -> Macros:
        directory, environment = self._local or (None, None)
        return Macros(self._settings, self._built_in, directory, environment, self._seed)

    def _expand(self, text: str) -> str:
        if "$" not in text:
            return text
        macros = self._macros()
        expanded = macros.expand(text).strip()
        self._count_characters(macros.characters_built)
        return expanded

    def _count_characters(self, characters: int) -> None:
        """Count text that was read or expanded against the limit for the whole description."""
        self._characters += characters
        if self._characters > MAX_TEXT:
            raise BadInput(f"The description is longer than {MAX_TEXT:,} characters in all.")

    def read_argument(self, text: str) -> None:
        self.read(text, f"the argument {excerpt(text)!r}", numbered=False)

    def read(self, text: str, file: str | None, numbered: bool = True) -> None:
        lines = Lines(text, file, numbered)
        branches = Branches(self._holds, limits.MAX_NESTING)
        try:
            for line in lines:
                self._lines += 1
                if self._lines > limits.MAX_LINES:
                    raise BadInput(f"The description has more than {limits.MAX_LINES:,} lines.")
                if len(line) > limits.MAX_LINE:
                    raise BadInput(f"The line is longer than {limits.MAX_LINE:,} characters.")
                self._proofreader.note_uses(line)
                if branch := conditional(line):
                    branches.follow(branch, lines.number)
                elif line:
                    self._read_line(line, lines, branches.active)
        except BadInput as error:
            if error.line or error.file:
                raise
            raise BadInput(error.cause, lines.line, file) from None
        branches.finish(file)

    def _holds(self, condition: str) -> bool:
        macros = self._macros()
        truth = holds(condition, macros)
        self._count_characters(macros.characters_built)
        return truth

    def _read_line(self, line: str, lines: Lines, active: bool) -> None:
        """Read one line. In an inactive `if` branch, only skip the block or list that it opens."""
        if assignment := _ASSIGNMENT.fullmatch(line):
            name, operator, value = assignment.groups()
            if operator == "@=":
                value = lines.block(value)
                self._proofreader.note_uses(value)
            if active:
                self._assign(self._expand(name), value, lines)
        elif statement := _QUEUE.fullmatch(line):
            if active:
                self._read_queue(statement[1] or "", lines)
            elif queue.opens_list(line):
                lines.rows()
        elif not active:
            return
        elif directive := _DIRECTIVE.fullmatch(line):
            self._read_directive(directive[1].lower(), directive[2].split(), directive[3].strip(), lines)
        else:
            refuse_lookalikes(line, "the line")
            raise BadInput(f"Expected name = value or a queue statement, and found: {excerpt(line)}")

    def _assign(self, name: str, value: str, lines: Lines) -> None:
        if not _NAME.fullmatch(name):
            refuse_lookalikes(name, "the name", LOOKALIKE)
            raise BadInput(f"{excerpt(name)!r} cannot be the name of a command or macro.")
        name = name.replace("+", "MY.")
        key = name.lower()
        earlier = self._settings[key].value if key in self._settings else self._built_in.get(key)
        setting = Setting(name, with_earlier_value(key, value, earlier), lines.line, lines.file)
        if len(setting.value) > limits.MAX_VALUE:
            raise BadInput(f"The value of {excerpt(name)} is longer than {limits.MAX_VALUE:,} characters.")
        if "$ENV(" in value:
            needs_local(self._local, "$ENV")
        self._count_characters(len(name) + len(setting.value))
        self._proofreader.check(setting)
        self._settings[key] = self._pending[key] = setting

    def _read_queue(self, arguments: str, lines: Lines) -> None:
        if self._appending:
            raise BadInput("A command that is appended cannot queue jobs.")
        self._appending = True
        for line in self._appended:
            self.read_argument(line)
        self._appending = False
        arguments = self._queue_arguments(arguments, lines)
        statement = queue.statement(arguments, [*self._pending.values()], lines, self._local, self._uploaded)
        self._pending = {}
        rows = "\n".join(statement.rows or ())
        self._count_characters(len(rows))
        self._proofreader.note_uses(rows)
        self._jobs += statement.jobs
        check_count(self._jobs)
        self.statements.append(statement)
        if len(self.statements) > limits.MAX_QUEUE_STATEMENTS:
            raise BadInput(f"There are more than {limits.MAX_QUEUE_STATEMENTS:,} queue statements.")

    def _queue_arguments(self, text: str, lines: Lines) -> str:
        macros = self._macros()
        ids = {name: value for name, value in _IDS_BEFORE_ANY_JOB.items() if name not in self._settings}
        macros.start_job(ids, {})
        expanded = macros.expand(text).strip()
        self._count_characters(macros.characters_built)
        if macros.varied:
            cause = (
                "The queue line is read before any job exists, so $(Cluster) is 1 there and $(Process) is 0. "
                "Items on lines of their own get each job's numbers."
            )
            self._proofreader.warn(cause, lines.line, lines.file)
        return expanded

    def _read_directive(self, word: str, options: list[str], text: str, lines: Lines) -> None:
        if word == "include":
            self._include(needs_local(self._local, "include"), options, self._expand(text))
        elif word == "warning":
            self._proofreader.warn(self._expand(text), lines.line, lines.file)
        elif word == "error":
            raise BadInput(self._expand(text) or "The description stops here with an error.")
        else:
            raise BadInput("use names a template of an HTCondor pool, and those are not supported.")

    def _include(self, local: LocalSide, options: list[str], target: str) -> None:
        """Run `include [ifexist] [command [into FILE]] : target`."""
        words = [option.lower() for option in options]
        cache = self._expand(options[-1]) if words[-2:-1] == ["into"] else None
        keywords = words[:-2] if cache else words
        if unknown := set(keywords) - {"ifexist", "ifexists", "command"}:
            raise BadInput(f"include has no option {excerpt(min(unknown))}.")
        if target in self._including:
            raise BadInput(f"Files include one another in a loop: {' -> '.join([*self._including, target])}.")
        self._includes += 1
        if len(self._including) == limits.MAX_NESTING or self._includes > limits.MAX_INCLUDES:
            bounds = f"more than {limits.MAX_NESTING} deep, or number more than {limits.MAX_INCLUDES:,}"
            raise BadInput(f"Includes nest {bounds}.")
        if "command" in words or target.endswith("|"):
            text = local.cached_output_of(target.removesuffix("|"), cache)
        elif words and not os.path.exists(os.path.join(local.directory, target)):
            return
        else:
            text = read_text(target, local.directory)
        self._count_characters(len(text))
        self._including.append(target)
        self.read(text, target)
        self._including.pop()

    def finish(self, warn_unused: bool) -> Description:
        if not self.statements:
            if self._local is None:
                raise BadInput("The description has no queue statement. End it with the line: queue")
            self._proofreader.warn("There is no queue statement, so one job is queued.", None, self._file)
            self.read_argument("queue")  # as HTCondor's condor_submit does
        warnings = self._proofreader.finish([*self._pending.values()], self._jobs, warn_unused)
        directory = self._local and self._local.directory
        description = Description(
            self.statements,
            warnings,
            self._file,
            directory,
            environment=None,
            sizes={},
            seed=self._seed,
            private={},
            platform=self._platform,
            environment_inputs={},
        )
        if self._local:
            note_usual_paths(description, self._local)
        return capture_environment(description, self._local)
