"""What a DAG file says, once its includes and splices are resolved."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from caraway.errors import BadInput


class Location(NamedTuple):
    """A line of a DAG file, for messages."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"line {self.line} of {self.file}"

    def error(self, cause: str) -> BadInput:
        return BadInput(cause, self.line, self.file)


class Kind(StrEnum):
    JOB = "job"
    SUBDAG = "subdag"
    FINAL = "final"
    JOIN = "join"  # stands between many parents and many children, so that edges add up rather than multiply


@dataclass(frozen=True)
class Script:
    command: list[str]
    defer_status: int | None = None
    defer_seconds: int = 0
    debug_file: str = ""


@dataclass(slots=True)
class Work:
    """What a node runs, and how its result is judged."""

    file: str = ""
    """The submit file or DAG file, or what messages call an inline description."""
    inline: int | None = None
    """For an inline description, its index in `Workflow.descriptions`."""
    directory: str = ""
    noop: bool = False
    prepended: dict[str, str] = field(default_factory=dict)
    appended: dict[str, str] = field(default_factory=dict)
    pre: Script | None = None
    post: Script | None = None
    pre_skip: int | None = None
    retries: int = 0
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None

    def folder(self, top: str) -> str:
        """The node's folder, given the submit folder.

        It becomes Iwd, so it is spelt as getcwd would spell it. `..` is kept, since it may follow a symbolic
        link.
        """
        path = posixpath.join(top, self.directory)
        return str(PurePosixPath(path)) if path.startswith("/") else path


@dataclass(slots=True, eq=False)
class Node:
    name: str
    kind: Kind
    location: Location
    work: Work
    done: bool = False
    priority: int = 0
    category: str = ""
    parents: dict[Node, Location] = field(default_factory=dict, repr=False)
    """Each parent, with the PARENT line that names it."""
    children: list[Node] = field(default_factory=list, repr=False)
    layer: int = 0
    """The length of the longest path to it. A join lies in the layer of its deepest parent."""


@dataclass
class Workflow:
    nodes: list[Node] = field(default_factory=list)
    """By layer, and within a layer in the order of the file."""
    descriptions: list[str] = field(default_factory=list)
    category_limits: dict[str, int] = field(default_factory=dict)
    settings: dict[str, int] = field(default_factory=dict)
    """From the CONFIG file, named as in `Options`."""
    attributes: dict[str, str] = field(default_factory=dict)
    wanted_variables: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Options:
    """How a DAG is to be run: the flags of condor_submit_dag. A limit of 0 is no limit."""

    max_jobs: int | None = None
    max_idle: int | None = None
    max_pre: int | None = None
    max_post: int | None = None
    always_run_post: bool | None = None
    priority: int = 0
    use_dag_dir: bool = False
    batch_name: str = ""
    config: str = ""
    output_directory: str = ""
    append: list[str] = field(default_factory=list)
    """Submit commands for the controller."""
    force: bool = False
    """Its sub-DAGs start afresh, whatever rescue files earlier runs left."""

    def report_path(self, file: str) -> str:
        if self.output_directory:
            file = posixpath.join(self.output_directory, posixpath.basename(file))
        return f"{file}.dagman.out"


@dataclass
class Sources:
    """The text of every file that a DAG is read from, as it is sent to the server."""

    files: list[str]
    texts: dict[str, str]
    """By path from the submit folder."""
    rescue: int = 0
    """The number of the rescue file to resume from, or 0."""
    latest_rescue: int = 0
    """The highest number among the rescue files that exist."""
