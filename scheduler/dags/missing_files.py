"""The files that a DAG names and that its upload lacks, as far as can be told before it runs."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from caraway.errors import BadInput
from caraway.language.dag.workflow import Kind, Node, Workflow
from caraway.language.submit import Description, literal_text, parse, paths
from caraway.language.submit.job import Job, trial_context, walk
from caraway.language.urls import is_url
from scheduler.dags import macros, uploaded_dags
from scheduler.models import Upload

_NODES_READ = 100
_JOBS_READ = 100  # of each node
_OWN_PROGRAM = re.compile(r"/|\.[A-Za-z]+$")  # any other name may be on a machine's PATH


def find(workflow: Workflow, upload: Upload, uploaded: Collection[str]) -> list[str]:
    """Submit files, sub-DAGs and scripts, and the programs and inputs of the first nodes."""
    nodes = [node for node in workflow.nodes if node.kind != Kind.JOIN and not node.done]
    needed = {_path(node, name) for node in nodes for name in _named_in_dag(node)}
    with_jobs = (node for node in nodes if node.kind != Kind.SUBDAG and not node.work.noop)
    for node in islice(with_jobs, _NODES_READ):
        with suppress(BadInput):  # a submit file may be written or mended by an earlier node
            description = _description(workflow, upload, node)
            jobs = walk(description, trial_context(), partial(_named_by_job, node))
            needed.update(_path(node, name) for names in islice(jobs, _JOBS_READ) for name in names)
    folders = {name[:at] for name in uploaded for at, char in enumerate(name) if char == "/"}
    return sorted(needed.difference(uploaded, folders, ["."]))


def _path(node: Node, name: str) -> str:
    return posixpath.normpath(posixpath.join(node.work.directory, name))


def _is_own_program(name: str) -> bool:
    return not name.startswith("/") and bool(_OWN_PROGRAM.search(name))


def _named_in_dag(node: Node) -> Iterator[str]:
    work = node.work
    if work.inline is None and not work.noop:
        yield work.file
    yield from filter(_is_own_program, (script.command[0] for script in (work.pre, work.post) if script))


def _description(workflow: Workflow, upload: Upload, node: Node) -> Description:
    work = node.work
    if work.inline is None:
        text = uploaded_dags.text_of(upload, _path(node, work.file))
    else:
        text = macros.with_queue(workflow.descriptions[work.inline])
    name = literal_text(node.name)
    before = macros.assignments({"JOB": name, "DAG_NODE_NAME": name, "RETRY": "0"} | work.prepended)
    return parse(text, file=work.file, before=before, append=macros.assignments(work.appended))


def _named_by_job(node: Node, job: Job) -> list[str]:
    """Inputs count only if nothing runs before the node that could make them."""
    if job.command("initialdir"):
        return []
    names = list(filter(_is_own_program, [job.command("executable")]))
    if not node.parents and not node.work.pre and node.kind != Kind.FINAL:
        names += paths.inputs(job)
    return [name for name in names if paths.is_known(name) and not (name.startswith("/") or is_url(name))]
