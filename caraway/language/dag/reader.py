"""Reads DAG files, with all that they include and splice, into a Workflow."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from caraway.errors import BadInput
from caraway.language.dag import graph, limits
from caraway.language.dag.lines import Line, Lines
from caraway.language.dag.node_commands import NODE, NODE_COMMANDS, category_name
from caraway.language.dag.settings import read_settings
from caraway.language.dag.workflow import Kind, Location, Node, Options, Sources, Work, Workflow
from caraway.language.prose import excerpt

ALL_NODES = "ALL_NODES"
_RESERVED = ("PARENT", "CHILD", ALL_NODES)
_WITHOUT_EFFECT = ("DOT", "JOBSTATE-LOG", "NODE-STATUS-FILE", "SAVE-POINT-FILE")
_UNSUPPORTED = ("SERVICE", "PROVISIONER", "CONNECT", "PIN-IN", "PIN-OUT")
_ATTRIBUTE = re.compile(r"([A-Za-z_]\w*)\s*=\s*(\S.*)", re.ASCII)
# What counts against limits.MAX_TEXT, in characters, when one line applies to many nodes
_COST_OF_A_NODE = 10
_COST_OF_A_VARIABLE = 40  # for each node


def rescue_path(files: list[str], number: int) -> str:
    suffix = "_multi" if len(files) > 1 else ""
    return f"{files[0]}{suffix}.rescue{number:03}"


def read(files: list[str], text_of: Callable[[str], str], options: Options, rescue: int = 0) -> Workflow:
    """Read DAG files into one Workflow, and apply the rescue file with this number, if any.

    `text_of` is given paths from the submit folder, and raises BadInput for one that it cannot read.
    """
    reader = _Reader(text_of)
    if options.config:
        reader.configure(options.config)
    for number, file in enumerate(files):
        directory = posixpath.dirname(file) if options.use_dag_dir else ""
        prefix = f"{number}." if len(files) > 1 else ""
        _Scope(reader, prefix, directory).read(file)
    workflow = reader.workflow
    if not reader.nodes_by_name:
        raise BadInput("The DAG has no nodes. Declare one with a line such as: JOB A a.sub", None, files[0])
    if rescue:
        reader.resume(rescue_path(files, rescue))
    workflow.nodes = graph.in_layers(workflow.nodes)
    return workflow


def collect(
    files: list[str], text_of: Callable[[str], str], options: Options, rescue: int = 0
) -> tuple[Sources, Workflow]:
    """Like `read`, but also return the text of every file that was read, to send to the server."""
    sources = Sources(files, {}, rescue)

    def read_and_keep(path: str) -> str:
        if path not in sources.texts:
            sources.texts[path] = text_of(path)
        return sources.texts[path]

    return sources, read(files, read_and_keep, options, rescue)


def read_sources(sources: Sources, options: Options) -> Workflow:
    """Read a DAG from the texts that `collect` kept. It opens no file."""

    def text_of(path: str) -> str:
        if path not in sources.texts:
            raise BadInput(f"{excerpt(path)} is not among the DAG's files.")
        return sources.texts[path]

    if not sources.files:
        raise BadInput("No DAG file is named.")
    return read(sources.files, text_of, options, sources.rescue)


@contextmanager
def _errors_at(location: Location) -> Iterator[None]:
    """Give a BadInput this location, unless it has one."""
    try:
        yield
    except BadInput as error:
        if error.line or error.file:
            raise
        raise location.error(error.cause) from None


class _Reader:
    """The state that all the files of one DAG share: its nodes, and the counts for the size limits."""

    def __init__(self, text_of: Callable[[str], str]) -> None:
        self.workflow = Workflow()
        self.nodes_by_name: dict[str, Node] = {}
        self.final: Node | None = None
        self._text_of = text_of
        self._open_files: list[str] = []
        self._files = 0
        self._characters = 0
        self._repeated_lines = 0

    def count_characters(self, characters: int) -> None:
        self._characters += characters
        if self._characters > limits.MAX_TEXT:
            raise BadInput(f"Written out in full, the DAG is longer than {limits.MAX_TEXT:,} characters.")

    def count_repeated(self, text: str) -> None:
        """Count the lines of a file that is included again. Each copy takes memory."""
        self._repeated_lines += max(text.count("\n"), text.count("\r"))
        if self._repeated_lines > (limit := limits.MAX_REPEATED_LINES):
            raise BadInput(f"Files that are included again and again come to more than {limit:,} lines.")

    def warn(self, location: Location, cause: str) -> None:
        if len(self.workflow.warnings) < limits.MAX_WARNINGS:
            self.workflow.warnings.append(f"{location}: {cause}")

    @contextmanager
    def opened(self, path: str) -> Iterator[str]:
        """Give a file's text. While it is open, including it again is refused as a loop."""
        if path in self._open_files:
            raise BadInput(f"Files include one another in a loop: {' -> '.join([*self._open_files, path])}.")
        self._files += 1
        if len(self._open_files) > limits.MAX_NESTING or self._files > limits.MAX_FILES:
            raise BadInput(
                f"Includes and splices nest more than {limits.MAX_NESTING} deep, "
                f"or number more than {limits.MAX_FILES:,}."
            )
        text = self._text_of(path)
        self.count_characters(len(text))
        self._open_files.append(path)
        yield text
        self._open_files.pop()

    def add(self, node: Node) -> None:
        if len(node.name) > limits.MAX_NAME:
            raise BadInput(f"A node's name may have at most {limits.MAX_NAME:,} characters.")
        if earlier := self.nodes_by_name.get(node.name):
            raise BadInput(f"The name {excerpt(node.name)} is already used, on {earlier.location}.")
        if len(self.nodes_by_name) == limits.MAX_NODES:
            raise BadInput(f"The DAG has more than {limits.MAX_NODES:,} nodes.")
        if node.kind == Kind.FINAL:
            if self.final:
                raise BadInput(f"There is already a FINAL node, on {self.final.location}.")
            self.final = node
        self.count_characters(len(node.name) + len(node.work.directory))
        self.nodes_by_name[node.name] = node
        self.workflow.nodes.append(node)

    def configure(self, path: str) -> None:
        with self.opened(path) as text:
            self.workflow.settings = read_settings(text, path, self.warn) | self.workflow.settings

    def resume(self, path: str) -> None:
        """Apply a rescue file. A node that has since been edited out of the DAG draws only a warning."""
        with self.opened(path) as text:
            for line in Lines(text, path):
                with _errors_at(line.location):
                    if line.command not in ("DONE", "RETRY"):
                        raise BadInput("A rescue file holds only DONE and RETRY lines.")
                    name, change = NODE_COMMANDS[line.command](line)
                    if name in self.nodes_by_name:
                        change(self.nodes_by_name[name])
                    else:
                        self.warn(line.location, f"The DAG no longer has a node named {excerpt(name)}.")


class _Scope:
    """One DAG file or splice, with the files that it includes. Its commands can name only its own nodes."""

    def __init__(
        self, reader: _Reader, prefix: str, directory: str, spliced_at: Location | None = None
    ) -> None:
        self._reader = reader
        self._workflow = reader.workflow
        self._prefix = prefix
        self._directory = directory
        self._spliced_at = spliced_at
        self._nodes: dict[str, Node] = {}
        self._splices: dict[str, _Scope] = {}
        self._descriptions: dict[str, tuple[str, int]] = {}
        self._second_pass: list[Line] = []
        self._included: set[str] = set()
        self._roots: list[Node] = []
        self._leaves: list[Node] = []

    def read(self, path: str) -> None:
        """Read the file in two passes, so that a command may come before the node that it names."""
        first = len(self._workflow.nodes)
        self._declare_all(path)
        for line in self._second_pass:
            with _errors_at(line.location):
                self._apply(line)
                line.finish()
        self._second_pass.clear()
        for node in self._nodes.values():
            node.category = self._scoped(node.category)
            if node.kind != Kind.SUBDAG and node.work.file in self._descriptions:
                node.work.file, node.work.inline = self._descriptions[node.work.file]
        members = self._workflow.nodes[first:]
        if self._spliced_at and not members:
            raise self._spliced_at.error(f"The spliced file {excerpt(path)} has no nodes.")
        self._roots = [node for node in members if not node.parents]
        self._leaves = [node for node in members if not node.children]

    def _scoped(self, category: str) -> str:
        """The category's full name. It belongs to its splice, unless its name starts with +."""
        own = self._spliced_at and category and not category.startswith("+")
        return self._prefix + category if own else category

    def _path(self, path: str) -> str:
        return posixpath.join(self._directory, path)

    def _declare_all(self, path: str) -> None:
        with self._reader.opened(path) as text:
            if (plain := posixpath.normpath(path)) in self._included:
                self._reader.count_repeated(text)
            self._included.add(plain)
            lines = Lines(text, path)
            for line in lines:
                with _errors_at(line.location):
                    self._declare(line, lines)

    def _declare(self, line: Line, lines: Lines) -> None:
        match line.command:
            case "JOB":
                self._declare_node(Kind.JOB, line, lines)
            case "FINAL" if self._spliced_at:
                raise BadInput("A splice cannot have a FINAL node.")
            case "FINAL":
                self._declare_node(Kind.FINAL, line, lines)
            case "SUBDAG":
                if not line.keyword("EXTERNAL"):
                    raise BadInput("SUBDAG must be followed by EXTERNAL.")
                self._declare_node(Kind.SUBDAG, line, lines)
            case "SPLICE":
                self._declare_splice(line)
            case "INCLUDE":
                path = line.word("a file")
                line.finish()
                self._declare_all(self._path(path))
            case "SUBMIT-DESCRIPTION":
                self._declare_description(line, lines)
            case _:
                self._second_pass.append(line)

    def _new_name(self, line: Line) -> str:
        name = line.word(NODE)
        if name.upper() in _RESERVED:
            raise BadInput(f"{name} is a keyword, and cannot be the name of a node.")
        if name in self._nodes or name in self._splices:
            location = self._nodes[name].location if name in self._nodes else self._splices[name]._spliced_at
            raise BadInput(f"The name {excerpt(name)} is already used, on {location}.")
        return name

    def _store_description(self, text: str, location: Location) -> tuple[str, int]:
        """Store an inline description. Returns what messages call it, and its index."""
        self._workflow.descriptions.append(text)
        return f"the description that follows {location}", len(self._workflow.descriptions) - 1

    def _declare_description(self, line: Line, lines: Lines) -> None:
        name = line.word("a name")
        if name in self._descriptions:
            raise BadInput(f"The name {excerpt(name)} is already used, by {self._descriptions[name][0]}.")
        if not (block := lines.block(line.word("{"))):
            raise BadInput("The name of a SUBMIT-DESCRIPTION must be followed by { or @=tag.")
        line.finish()
        self._descriptions[name] = self._store_description(block[0], line.location)

    def _declare_node(self, kind: Kind, line: Line, lines: Lines) -> None:
        name = self._new_name(line)
        work = Work(line.word("a DAG file" if kind == Kind.SUBDAG else "a submit file"))
        if block := lines.block(work.file):
            if kind == Kind.SUBDAG:
                raise BadInput("A sub-DAG needs a file of its own.")
            work.file, work.inline = self._store_description(block[0], line.location)
            line.text += f" {block[1]}"
        work.directory = self._directory
        node = Node(self._prefix + name, kind, line.location, work)
        options = ("DIR", "NOOP") if kind == Kind.FINAL else ("DIR", "NOOP", "DONE")
        while option := line.keyword(*options):
            if option == "DIR":
                work.directory = self._path(line.word("a folder"))
            work.noop |= option == "NOOP"
            node.done |= option == "DONE"
        line.finish()
        self._reader.add(node)
        self._nodes[name] = node

    def _declare_splice(self, line: Line) -> None:
        name = self._new_name(line)
        file = line.word("a DAG file")
        directory = self._path(line.word("a folder")) if line.keyword("DIR") else self._directory
        line.finish()
        splice = _Scope(self._reader, f"{self._prefix}{name}+", directory, line.location)
        splice.read(posixpath.join(directory, file))
        self._splices[name] = splice

    def _apply(self, line: Line) -> None:
        match line.command:
            case "PARENT":
                self._add_edges(line)
            case command if command in NODE_COMMANDS:
                name, change = NODE_COMMANDS[command](line)
                nodes = self._nodes_named(name)
                cost = len(line.text) + _COST_OF_A_NODE
                if command == "VARS" and len(nodes) > 1:
                    cost += _COST_OF_A_VARIABLE * (line.text.count('"') // 2)
                self._reader.count_characters(cost * len(nodes))
                for node in nodes:
                    change(node)
            case "MAXJOBS":
                category = self._scoped(category_name(line))
                self._workflow.category_limits[category] = line.integer("a number of nodes", 0)
            case "CONFIG":
                self._reader.configure(self._path(line.word("a file")))
            case "ENV":
                self._environment(line)
            case "SET-JOB-ATTR":
                if not (attribute := _ATTRIBUTE.fullmatch(line.rest())):
                    raise BadInput("SET_JOB_ATTR must be followed by name = value.")
                self._workflow.attributes[attribute[1]] = attribute[2]
            case "REJECT":
                raise BadInput("The file is marked REJECT, so it cannot be run.")
            case command if command in _WITHOUT_EFFECT:
                line.rest()
                self._reader.warn(
                    line.location, f"{line.text.split()[0]} is not supported, and has no effect."
                )
            case command if command in _UNSUPPORTED:
                raise BadInput(f"{line.text.split()[0]} is not supported.")
            case _:
                raise BadInput(
                    f"Expected a DAG command, such as JOB or PARENT, and found: {excerpt(line.text)}"
                )

    def _environment(self, line: Line) -> None:
        verb = line.keyword("GET", "SET")
        if verb == "GET":
            self._workflow.wanted_variables += line.words()
        elif verb == "SET":
            self._workflow.variables |= variables_of(line.rest())
        else:
            raise BadInput("ENV must be followed by GET or SET.")

    def _nodes_named(self, name: str) -> list[Node]:
        if name.upper() == ALL_NODES:
            return [node for node in self._nodes.values() if node.kind != Kind.FINAL]
        if name in self._splices:
            raise BadInput(f"{excerpt(name)} is a splice, and this command takes a node.")
        return [self._find(name)]

    def _find(self, name: str) -> Node:
        if name in self._nodes:
            return self._nodes[name]
        alike = next((other for other in (*self._nodes, *self._splices) if other.lower() == name.lower()), "")
        hint = f" Letter case counts in names: there is one named {excerpt(alike)}." if alike else ""
        raise BadInput(f"There is no node named {excerpt(name)}.{hint}")

    def _add_edges(self, line: Line) -> None:
        names = line.words()
        child_keyword = next((index for index, name in enumerate(names) if name.upper() == "CHILD"), 0)
        if not 0 < child_keyword < len(names) - 1:
            raise BadInput("PARENT must be followed by one or more nodes, CHILD, and one or more nodes.")
        parents = self._edge_nodes(names[:child_keyword], last=True)
        children = self._edge_nodes(names[child_keyword + 1 :], last=False)
        self._workflow.nodes += graph.connect(parents, children, line.location)

    def _edge_nodes(self, names: list[str], last: bool) -> list[Node]:
        """The nodes that one side of a PARENT line names. A splice stands for its last or its first nodes."""
        nodes: list[Node] = []
        for name in dict.fromkeys(names):
            if splice := self._splices.get(name):
                found = splice._leaves if last else splice._roots
            else:
                found = [self._find(name)]
            if found[:1] == [self._reader.final]:
                raise BadInput(f"The FINAL node {excerpt(name)} cannot be a parent or a child.")
            self._reader.count_characters(_COST_OF_A_NODE * len(found))
            nodes += found
        return nodes


def variables_of(text: str) -> dict[str, str]:
    """Parse `a=1;b=2`, as ENV SET and -insert_env take it. A leading punctuation mark replaces the `;`."""
    separator = text[0] if text.startswith(tuple("!#$%&*+,-/:<>?@^`|~")) else ";"
    pairs = [entry.strip().partition("=") for entry in text.split(separator) if entry.strip()]
    if not pairs or not all(name and equals for name, equals, _ in pairs):
        raise BadInput(f"Expected name=value;name=value, and found {excerpt(text)!r}.")
    return {name.strip(): value.strip() for name, _, value in pairs}
