"""The DAG section of a submission's page."""

from __future__ import annotations

from dataclasses import dataclass

from caraway.language.dag.workflow import Kind
from console.dags.forms import DagForm
from console.dags.pages import graph
from console.dags.pages.node_styles import NodeStyle, labelled_counts, style_of
from console.dags.pages.timeline import timeline
from console.live.pages import Context, PageRequest
from scheduler.accounts import access
from scheduler.dags import held_nodes, overview, rescue
from scheduler.dags.attempts import Outcome, Tally, outcome_of, tally_of
from scheduler.dags.counts import count_nodes
from scheduler.models import Dag, Node, Submission
from scheduler.models.jobs import job_label
from scheduler.operations import dags

FAILURES_SHOWN = 3
_BADGES = {"stopping": "removed", "succeeded": "completed"}


@dataclass
class NodeDetail:
    node: Node
    style: NodeStyle
    tally: Tally
    outcome: Outcome
    failed_job: str | None

    @property
    def first_job(self) -> str:
        return f"{self.tally.cluster}.0"

    @property
    def parents(self) -> str:
        return self.node.parent_names.replace(",", ", ")


def _detail(dag: Dag, node: Node) -> NodeDetail:
    key = overview.job_at_fault(node)
    style = style_of(node, dag.ended_at is not None)
    return NodeDetail(node, style, tally_of(node), outcome_of(node), job_label(key) if key else None)


def dag_context(request: PageRequest, submission: Submission) -> Context:
    """The context of dags/_dag.html. Empty for a submission that is not a DAG, or is another user's."""
    latest = rescue.latest_run(submission) if access.controls(request.user, submission.owner_id) else None
    if latest is None:
        return {}
    params = DagForm(request.GET).checked()
    dag = dags.find_dag(request.user, submission, params["dag"]) if params["dag"] else latest
    nodes = dag.nodes.exclude(kind=Kind.JOIN).defer("children")
    chosen = None if params["node"] is None else nodes.filter(id=dag.node_key(params["node"])).first()
    failed = nodes.filter(state=Node.State.FAILED).order_by("category", "-priority", "id")[:FAILURES_SHOWN]
    details = [chosen] if chosen else []
    details += [node for node in failed if node != chosen]
    layers = graph.layers_around(dag, params["layers_from"], chosen)
    state = overview.state_of(dag)
    counts = overview.node_counts(dag)
    can_retry = dag == latest and rescue.can_retry(dag)
    held_job = next(iter(held_nodes.jobs_of(dag)[:1]), None) if dag == latest else None
    return {
        "dag": dag,
        "flow": {
            "params": params,
            "controller": f"{dag.controller_id}.0",
            "away": not dag.ended_at and dag.access_point and not dag.access_point.connected,
            "state": state,
            "badge": _BADGES.get(state, state),
            "counts": counts,
            "groups": labelled_counts(counts),
            "is_latest": dag == latest,
            "held_job": held_job,
            "can_retry": can_retry or held_job,
            "run_again": can_retry and rescue.later_run(dag),
            "graph": graph.draw(dag, layers),
            "earlier": max(layers[0] - graph.LAYERS_SHOWN + 1, 0),
            "details": [_detail(dag, node) for node in details],
            "more_failures": count_nodes(dag, Node.State.FAILED) > FAILURES_SHOWN,
            "timeline": timeline(dag, params["nodes_from"] or 0, params["layer"], params["nodes"]),
        },
    }
