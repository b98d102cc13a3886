"""Which files of an uploaded DAG its failures point to, and where a newly uploaded file belongs."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from caraway.errors import BadInput
from caraway.protocol.hold_codes import HoldCode
from scheduler.dags import held_nodes, overview, uploaded_dags
from scheduler.files import spool
from scheduler.files.plans import FilePlan
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Dag, Job, Node
from scheduler.submit import uploads

_NODES_READ = 100


class Repair:
    """The files of a top-level DAG's run, as they are before a retry."""

    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        self.upload = uploaded_dags.upload_of(dag)
        self.sizes = uploads.names(self.upload)
        nodes, jobs = _failures(dag)
        self.submit_files = _tidied(_submit_file(node) for node in nodes if _has_file(node))
        """Those of the nodes that failed, or whose jobs are held after failing."""
        needed = _tidied([*self.submit_files, *(name for job in jobs for name in _inputs(job))])
        folder = spool.upload_folder(self.upload.id)
        self.missing = [name for name in needed if not os.path.exists(folder / name)]
        """The files that those nodes name, and that are not there."""

    def places(self, names: Iterable[str], folder: str = "") -> dict[str, str]:
        """The name that each new file is to have. A browser gives only the end of a file's path.

        With no `folder`, a file goes where one of its name is missing, or else where there is one, or else
        beside the DAG file.
        """
        if folder:
            return {name: _from_top(posixpath.join(folder, name)) for name in names}
        missing = _by_last_part(self.missing)
        present = _by_last_part(self.sizes)
        return {
            name: self._place(name, _ending_in(missing, name), _ending_in(present, name)) for name in names
        }

    def _place(self, name: str, missing: list[str], present: list[str]) -> str:
        home = posixpath.dirname(self.dag.files[0]) if self.dag.parsed_options.use_dag_dir else ""
        beside = name if name.startswith(f"{home}/") else posixpath.join(home, name)
        if missing:
            return missing[0]
        return present[0] if len(present) == 1 else beside


def _failures(dag: Dag) -> tuple[list[Node], list[Job]]:
    """The first nodes of the run and its sub-DAGs that are in trouble, and their jobs."""
    held = list(held_nodes.jobs_of(dag)[:_NODES_READ])
    runs = list(Dag.objects.filter(submission=dag.submission_id, id__gte=dag.id).values_list("id", flat=True))
    nodes = Node.objects.select_related("dag").defer("children")
    failed = list(nodes.filter(dag__in=runs, state__in=(Node.State.FAILED, Node.State.STOPPED))[:_NODES_READ])
    waiting = nodes.filter(awaited__in=[job.cluster_id for job in held])
    at_fault = Job.objects.filter(id__in=[key for node in failed if (key := overview.job_at_fault(node))])
    return [*failed, *waiting], with_clusters([*at_fault, *held])


def _has_file(node: Node) -> bool:
    return node.definition.inline is None and not node.definition.noop


def _submit_file(node: Node) -> str:
    return posixpath.join(uploaded_dags.folder_of(node.dag, node), node.definition.file)


def _inputs(job: Job) -> Iterator[str]:
    with suppress(BadInput):  # a name that only a matched machine could fill in
        plan = FilePlan(job)
        names = [source.path for source in plan.inputs()]
        could_not_start = HoldCode.FailedToCreateProcess in (job.hold_code, job.last_hold_code)
        if could_not_start and not plan.text("Cmd").startswith("/"):
            names.append(plan.text("Cmd"))
        yield from (posixpath.join(plan.text("DAGNodeDirectory"), name) for name in names)


def _from_top(path: str) -> str:
    return posixpath.normpath(f"/{path}").lstrip("/")


def _tidied(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(_from_top, paths)))


def _by_last_part(paths: Collection[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[posixpath.basename(path)].append(path)
    return found


def _ending_in(by_last_part: dict[str, list[str]], name: str) -> list[str]:
    return [
        path for path in by_last_part.get(posixpath.basename(name), ()) if f"/{path}".endswith(f"/{name}")
    ]
