"""How a job's environment file, and the files that it names, reach the job's machine."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from caraway.protocol import SCRATCH, Source
from caraway.protocol.environment_file import SENT_FOLDER


class EnvironmentPlan(NamedTuple):
    path: str
    """Where the agent finds the file."""
    folder: str = ""
    """What stands for the job's own folder, if that is not where the job runs."""
    sources: tuple[Source, ...] = ()


def sent(name: str, named: list[str], folder: str, inputs: list[Source], node_folder: str) -> EnvironmentPlan:
    """The plan for a file that is transferred from `folder`, beside the job's other `inputs`.

    `named` are the files that it names, if the submitter could read it. The paths of an uploaded DAG's node
    start from its `node_folder`.
    """
    path = posixpath.join(folder, name)
    if not named:
        for source in inputs:  # which may hold what it names, too
            inner = posixpath.relpath(_whole(path), _whole(source.path))
            if inner.partition("/")[0] != "..":
                return EnvironmentPlan(posixpath.normpath(posixpath.join(SCRATCH, source.name, inner)))
    # Each keeps its whole path, so they find each other, and none takes the place of an input
    paths = [path, *(posixpath.join(folder, each) for each in named)]

    def on_arrival(path: str) -> str:
        return SENT_FOLDER + _whole(posixpath.join(node_folder, path))

    sources = tuple(Source(each, on_arrival(each)) for each in paths)
    own_folder = f"{SCRATCH}/{on_arrival(folder)}" if named else ""
    return EnvironmentPlan(f"{SCRATCH}/{sources[0].name}", own_folder, sources)


def _whole(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))
