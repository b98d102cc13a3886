"""The files written beside a DAG file when it ends: the rescue file, FILE.metrics and FILE.dagman.out."""

from __future__ import annotations

import json
import posixpath
import time
from collections import Counter
from collections.abc import Iterator

from django.db.models import QuerySet

from caraway import __version__
from caraway.language.dag.reader import rescue_path
from caraway.language.dag.rescue import rescue_text
from caraway.language.dag.workflow import Kind
from caraway.protocol import WriteFile
from scheduler.dags.attempts import outcome_of
from scheduler.dags.counts import count_nodes, status_attributes
from scheduler.models import Dag, Node

_MAX_FAILURES_LISTED = 1000
_COLUMNS = {
    "Done": "Done", "Pre": "Prerun", "Queued": "Queued", "Post": "Postrun", "Ready": "Ready",
    "Un-Ready": "Unready", "Failed": "Failed", "Futile": "Futile",
}  # fmt: skip
_STATUS_NAMES = {0: "OK", 2: "NODE_FAILED", 3: "ABORT", 4: "RM"}


def closing_files(dag: Dag, nodes: QuerySet[Node], now: float) -> Iterator[WriteFile]:
    def beside(name: str) -> str:
        return posixpath.join(dag.directory, name)

    lines = [
        f"Node {node.name} failed. {outcome_of(node).reason}"
        for node in nodes.filter(state=Node.State.FAILED).only("name", "outcome")[:_MAX_FAILURES_LISTED]
    ]
    if dag.exit_code or dag.status == Dag.Status.NODE_FAILED:  # even where FINAL made it a success
        named = nodes.filter(kind__in=(Kind.JOB, Kind.SUBDAG)).order_by("id").values_list("name", flat=True)
        done = list(named.filter(state=Node.State.DONE))
        failed = list(named.filter(state=Node.State.FAILED))
        rescue = rescue_path(dag.files, dag.next_rescue)
        lines.append(f"Writing Rescue DAG to {rescue}")
        yield WriteFile(path=beside(rescue), text=rescue_text(dag.files[0], now, dag.size, done, failed))
    yield WriteFile(
        path=beside(f"{dag.files[0]}.metrics"), text=json.dumps(_metrics(dag, nodes, now), indent=4) + "\n"
    )
    lines += [
        *dag.reason.splitlines(),
        f"DAG status: {int(dag.status)} (DAG_STATUS_{_STATUS_NAMES[dag.status]})",
        f"Of {dag.size} nodes total:",
        *_status_table(dag),
    ]
    if not dag.exit_code:
        lines.append("All jobs Completed!")
    lines.append(
        f"**** condor_dagman (condor_DAGMAN) job {dag.controller_id}.0 EXITING WITH STATUS {dag.exit_code}"
    )
    yield append_to_report(dag, lines, now)


def append_to_report(dag: Dag, lines: list[str], now: float) -> WriteFile:
    """The request that adds these lines to FILE.dagman.out, each with a time stamp."""
    stamp = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(now))
    path = posixpath.join(dag.directory, dag.parsed_options.report_path(dag.files[0]))
    return WriteFile(path=path, text="".join(f"{stamp} {line}\n" for line in lines), append=True)


def _status_table(dag: Dag) -> list[str]:
    attributes = status_attributes(dag)
    numbers = [attributes[f"DAG_Nodes{name}"] for name in _COLUMNS.values()]
    return ["".join(f"{cell:>9}" for cell in row) for row in (_COLUMNS, ["==="] * len(_COLUMNS), numbers)]


def _metrics(dag: Dag, nodes: QuerySet[Node], now: float) -> dict[str, object]:
    subdags = Counter(nodes.filter(kind=Kind.SUBDAG).values_list("state", flat=True))
    return {
        "client": "caraway",
        "version": __version__,
        "type": "metrics",
        "metrics_version": 2,
        "start_time": round(dag.created_at, 3),
        "end_time": round(now, 3),
        "duration": round(now - dag.created_at, 3),
        "exitcode": dag.exit_code,
        "dagman_id": str(dag.controller_id),
        "parent_dagman_id": str(dag.parent.controller_id) if dag.parent else "",
        "rescue_dag_number": dag.resumed_from,
        "has_final_node": dag.final_number is not None,
        "nodes": dag.size - subdags.total(),
        "nodes_failed": count_nodes(dag, Node.State.FAILED) - subdags[Node.State.FAILED],
        "nodes_succeeded": count_nodes(dag, Node.State.DONE) - subdags[Node.State.DONE],
        "dag_nodes": subdags.total(),
        "dag_nodes_failed": subdags[Node.State.FAILED],
        "dag_nodes_succeeded": subdags[Node.State.DONE],
        "total_nodes": dag.size,
        "total_nodes_run": count_nodes(dag, Node.State.DONE, Node.State.FAILED),
        "jobs_submitted": dag.jobs.get("submitted", 0),
        "jobs_succeeded": dag.jobs.get("completed", 0) - dag.jobs.get("failed", 0),
        "jobs_failed": dag.jobs.get("failed", 0),
        "DagStatus": int(dag.status),
    }
