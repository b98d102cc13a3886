"""A cursor that steps through a description's jobs, and reads the commands of the current one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from caraway.errors import BadInput
from caraway.language.prose import excerpt
from caraway.language.submit import limits
from caraway.language.submit.commands.table import BOOLEANS, COMMANDS, OPEN_FAMILIES, SPELLINGS
from caraway.language.submit.description import Description, Setting, Statement
from caraway.language.submit.macro_functions import evaluated, number
from caraway.language.submit.macros import Macros, built_in
from caraway.language.submit.queue import fields
from caraway.language.urls import without_secrets

T = TypeVar("T")

UNKNOWN_CLUSTER = 987_654_321
"""Stands for the cluster's id on the submitter's side, before the server has given one."""


class Context(NamedTuple):
    """What the server knows about a submission."""

    cluster_id: int
    owner: str
    now: int
    file_system_domain: str | None = None
    spool: bool = False
    uploaded: frozenset[str] = frozenset()
    uid_domain: str = ""
    knobs: Mapping[str, str] = {}
    nodes: int = 1
    """If this is a node of a DAG, how many nodes the DAG has."""


def trial_context() -> Context:
    """A context for reading commands before the cluster exists, as the submitter's checks do."""
    return Context(UNKNOWN_CLUSTER, "", int(time.time()))


class Job:
    """The current job of a description. The rules in `commands` read their commands through it.

    `statements` moves it to each queue statement, and `procs` to each job of that statement.
    """

    macros: Macros

    def __init__(self, description: Description, context: Context) -> None:
        self.description = description
        self.context = context
        self.count = description.count
        self.warnings = description.warnings[: limits.MAX_WARNINGS]
        self.given: dict[str, str] = {}
        """Each command that is set, with the spelling that sets it."""
        self.custom: dict[str, str] = {}
        """Each command whose name the user chose (see OPEN_FAMILIES), in lower case, with its spelling."""
        self.varying_reads: set[str] = set()
        """The per-job macros that have been read since this was last cleared."""
        self._settings: dict[str, Setting] = {}
        self.next_proc = 0

    def statements(self) -> Iterator[Statement]:
        """Yield each queue statement that has jobs, after applying the settings that precede it."""
        description = self.description
        cluster = str(self.context.cluster_id)
        defaults = built_in(self.context.now, description.file, description.platform)
        defaults |= dict.fromkeys(("cluster", "clusterid", "joblistid"), cluster)
        for statement in description.statements:
            for setting in statement.settings:
                if setting.name.lower() not in ("cluster", "clusterid"):
                    self._settings[setting.name.lower()] = setting
            for name in (*(setting.name for setting in statement.settings), *statement.variables):
                self._register(name)
            self.macros = Macros(
                self._settings, defaults, description.directory, description.environment, description.seed
            )
            if statement.jobs:
                yield statement

    def _register(self, name: str) -> None:
        """Note that a command is set. Of two spellings, the one that COMMANDS lists first wins."""
        key = name.lower()
        if command := SPELLINGS.get(key):
            self.given[command] = min(key, self.given.get(command, key), key=COMMANDS[command].index)
        elif key.startswith(OPEN_FAMILIES):
            self.custom.setdefault(key, name)
            if len(self.custom) > limits.MAX_ATTRIBUTES:
                raise BadInput(f"A job may have at most {limits.MAX_ATTRIBUTES:,} attributes of its own.")

    def procs(self, statement: Statement) -> Iterator[int]:
        """Yield the ProcId of each job of the statement, after setting its ids and queue variables."""
        names = [name.lower() for name in statement.variables]
        # The built-in ids that the description defines for itself
        shadowed = {"process", "procid", "step", "row", "itemindex"}.intersection(names)
        shadowed |= self._settings.keys() & {"step", "row", "itemindex"}
        macros = self.macros
        first = self.next_proc
        max_per_job = limits.MAX_MACRO_TEXT // statement.jobs
        for position, row in enumerate([""] if statement.rows is None else statement.rows):
            items = dict(zip(names, fields(row, len(names)), strict=True)) if names else {}
            index = str(statement.first_index + position * statement.index_step)
            for step in range(statement.repeats):
                proc = str(self.next_proc)
                ids = {"process": proc, "procid": proc, "step": str(step), "row": index, "itemindex": index}
                for name in shadowed:
                    del ids[name]
                macros.start_job(ids, items)
                yield self.next_proc
                if macros.characters_built > max_per_job and self.next_proc > first:
                    raise BadInput(f"Macros expand to more than {limits.MAX_MACRO_TEXT:,} characters in all.")
                self.next_proc += 1

    def command(self, name: str) -> str:
        """The expanded value of a command under any of its names, or of a custom macro. Empty if unset."""
        if name in self.given:
            return self.macro(self.given[name])
        return self.macro(name) if name in self.custom else ""

    def macro(self, key: str) -> str:
        """The expanded value of any macro, by lower-case name. Empty if unset."""
        try:
            value = self.macros.value(key)
        except BadInput as error:
            raise self.error_at(key, error.cause) from None
        if key in self.macros.per_job:
            self.varying_reads.add(key)
        return value.strip() if value else ""

    def flag(self, name: str, default: bool) -> bool:
        """The command's value as true or false, or the default if it is unset."""
        if name not in self.given:
            return default
        value = self.command(name)
        if not value or value.lower() in BOOLEANS:
            return BOOLEANS.get(value.lower(), default)
        result = self.converted(name, evaluated)
        if not isinstance(result, int | float):
            raise self.error(name, "it must be true or false")
        return bool(result)

    def integer(self, name: str) -> int:
        value = int(self.converted(name, number))
        if not -(2**63) <= value < 2**63:
            raise self.error(name, "the number is too large")
        return value

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        """One of the choices, which are in upper case, or "" if the command is unset."""
        value = self.command(name).strip('"').upper()
        if value and value not in choices:
            raise self.error(name, f"it must be one of {', '.join(choices)}")
        return value

    def converted(self, name: str, convert: Callable[[str], T]) -> T:
        """The result of `convert` for the command's value. Its BadInput gets the command's name and line."""
        value = self.command(name)
        try:
            return convert(value)
        except BadInput as error:
            raise self.error(name, error.cause) from None

    def error(self, name: str, cause: str) -> BadInput:
        """An error to raise for a command, which gives its line, its name, its value and the cause."""
        key = self.given.get(name, name)
        shown = self.custom.get(key, key).replace("MY.", "+")
        cause = cause.removeprefix(f"{excerpt(self.command(name))} is ").rstrip(".")
        value = without_secrets(self.command(name))
        return self.error_at(key, f"{excerpt(shown)} = {excerpt(value)}: {cause}.")

    def warn(self, name: str, cause: str) -> None:
        """Add a warning at the command's line, unless it is there already or there are too many."""
        warning = str(self.error_at(self.given.get(name, name), cause))
        if len(self.warnings) < limits.MAX_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)

    def error_at(self, key: str, cause: str) -> BadInput:
        """An error at the line that set this macro. Unlike `error`, it does not quote the value."""
        setting = self._settings.get(key)
        return BadInput(cause, setting.line, setting.file) if setting else BadInput(cause)


def walk(description: Description, context: Context, read: Callable[[Job], T]) -> Iterator[T]:
    """Yield `read(job)` for each job, but only once for a statement if it reads nothing per-job."""
    job = Job(description, context)
    for statement in job.statements():
        end = job.next_proc + statement.jobs
        for _ in job.procs(statement):
            job.macros.varied = False
            yield read(job)
            if not job.macros.varied:
                break
        job.next_proc = end
