"""A DAG's state and node counts, as its page and the REST API show them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from scheduler.dags.attempts import outcome_of, tally_of
from scheduler.dags.counts import count_nodes
from scheduler.models import Dag, Job, Node, State
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key

GROUPS = {
    "done": (Node.State.DONE,),
    "failed": (Node.State.FAILED,),
    "active": (Node.State.PRE, Node.State.QUEUED, Node.State.POST_DUE, Node.State.POST),
    "ready": (Node.State.PRE_DUE, Node.State.READY, Node.State.SUBMITTING, Node.State.DEFERRED),
    "waiting": (Node.State.WAITING,),
    "futile": (Node.State.FUTILE,),
    "stopped": (Node.State.STOPPED,),
}
"""The states of nodes, in the groups that users see."""
GROUP_OF = {state.value: group for group, states in GROUPS.items() for state in states}


def state_of(dag: Dag) -> str:
    """One of running, held, stopping, succeeded, failed and removed."""
    return _state(dag, dag.ended_at is None and bool(_held_controllers([dag])))


class Progress(NamedTuple):
    state: str
    size: int
    nodes: dict[str, int]
    """By group."""


def progress_of(submissions: Iterable[int]) -> dict[int | None, Progress]:
    """For those of the submissions that are DAGs, how far the latest run has come."""
    runs = Dag.objects.filter(submission__in=list(submissions), parent=None).order_by("id")
    dags = list(
        runs.only("submission", "controller", "phase", "status", "exit_code", "ended_at", "size", "counts")
    )
    held = _held_controllers(dag for dag in dags if dag.ended_at is None)
    return {
        dag.submission_id: Progress(_state(dag, dag.controller_id in held), dag.size, node_counts(dag))
        for dag in dags
    }


def held_dags() -> QuerySet[Dag]:
    """The top-level DAGs whose controllers are held."""
    is_held = Exists(Job.objects.filter(id=OuterRef("controller") * PROCS_PER_CLUSTER, state=State.HELD))
    return Dag.objects.filter(is_held, ended_at=None, parent=None)


def _held_controllers(dags: Iterable[Dag]) -> set[int]:
    keys = [job_key(dag.controller_id or 0, 0) for dag in dags]
    return set(Job.objects.filter(id__in=keys, state=State.HELD).values_list("cluster", flat=True))


def _state(dag: Dag, held: bool) -> str:
    if dag.ended_at is None:
        if held:
            return "held"
        return "stopping" if dag.phase == Dag.Phase.STOPPING else "running"
    if dag.status == Dag.Status.REMOVED:
        return "removed"
    return "failed" if dag.exit_code else "succeeded"


def node_counts(dag: Dag) -> dict[str, int]:
    return {group: count_nodes(dag, *states) for group, states in GROUPS.items()}


def job_at_fault(node: Node) -> int | None:
    """The id of the job whose standard error shows why the node failed."""
    outcome = outcome_of(node)
    return outcome.script_job or tally_of(node).failed_job
