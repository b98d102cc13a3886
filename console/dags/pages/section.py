"""The DAG's part of its submission's page."""

from __future__ import annotations

from dataclasses import dataclass

from caraway.language.dag.workflow import Kind
from console.dags.forms import DagForm
from console.dags.pages import graph
from console.dags.pages.node_styles import Look, look_of, worded
from console.dags.pages.timeline import timeline
from console.live.pages import Context, PageRequest
from scheduler.accounts import access
from scheduler.dags import overview, rescue
from scheduler.dags.progress import S, count
from scheduler.dags.results import Outcome, Tally, outcome_of, tally_of
from scheduler.models import Dag, Node, Submission
from scheduler.models.jobs import job_label

FAILURES_SHOWN = 3
_BADGES = {"stopping": "removed", "succeeded": "completed"}


@dataclass
class Detail:
    node: Node
    look: Look
    tally: Tally
    outcome: Outcome
    failed_job: str | None

    @property
    def first_job(self) -> str:
        return f"{self.tally.cluster}.0"

    @property
    def parents(self) -> str:
        return self.node.parent_names.replace(",", ", ")


def _detail(dag: Dag, node: Node) -> Detail:
    key = overview.job_at_fault(node)
    look = look_of(node, dag.ended_at is not None)
    return Detail(node, look, tally_of(node), outcome_of(node), job_label(key) if key else None)


def dag_context(request: PageRequest, submission: Submission) -> Context:
    """Empty for a submission that is no DAG, or is another user's."""
    latest = rescue.latest_run(submission) if access.controls(request.user, submission.owner_id) else None
    if latest is None:
        return {}
    asked = DagForm(request.GET).checked()
    dag = overview.find_dag(request.user, submission, asked["dag"]) if asked["dag"] else latest
    real = dag.nodes.exclude(kind=Kind.JOIN).defer("children")
    chosen = None if asked["node"] is None else real.filter(id=dag.node_key(asked["node"])).first()
    failed = real.filter(state=S.FAILED).order_by("category", "-priority", "id")[:FAILURES_SHOWN]
    details = [*filter(None, [chosen]), *(node for node in failed if node != chosen)]
    layers = graph.layers_around(dag, asked["layers_from"], chosen)
    state, counts = overview.state_of(dag), overview.node_counts(dag)
    can_retry = dag == latest and rescue.can_retry(dag)
    return {
        "dag": dag,
        "flow": {
            "asked": asked,
            "controller": f"{dag.controller_id}.0",
            "away": not dag.ended_at and dag.access_point and not dag.access_point.connected,
            "state": state,
            "badge": _BADGES.get(state, state),
            "counts": counts,
            "groups": worded(counts),
            "is_latest": dag == latest,
            "can_retry": can_retry,
            "run_again": can_retry and rescue.taken_over_by(dag),
            "graph": graph.draw(dag, layers),
            "earlier": max(layers[0] - graph.SHOWN + 1, 0),
            "details": [_detail(dag, node) for node in details],
            "more_failures": count(dag, S.FAILED) > FAILURES_SHOWN,
            "timeline": timeline(dag, asked["nodes_from"] or 0, asked["layer"], asked["nodes"]),
        },
    }
