"""A DAG's running counts of its nodes and jobs, and the DAG_* attributes that publish them."""

from __future__ import annotations

from caraway.language.values import Ad
from scheduler.models import Dag, Node

UNDER_WAY = (
    Node.State.PRE_DUE,
    Node.State.PRE,
    Node.State.READY,
    Node.State.SUBMITTING,
    Node.State.QUEUED,
    Node.State.POST_DUE,
    Node.State.POST,
    Node.State.DEFERRED,
)
"""The states of a node whose parents are done, and which has not ended."""

_PUBLISHED_JOB_COUNTS = ("submitted", "idle", "running", "held", "completed")
JOB_COUNTS = (*_PUBLISHED_JOB_COUNTS, "failed")
_STATES_BY_ATTRIBUTE = {
    "DAG_NodesDone": (Node.State.DONE,),
    "DAG_NodesPrerun": (Node.State.PRE_DUE, Node.State.PRE),
    "DAG_NodesQueued": (Node.State.SUBMITTING, Node.State.QUEUED),
    "DAG_NodesPostrun": (Node.State.POST_DUE, Node.State.POST),
    "DAG_NodesHoldrun": (),
    "DAG_NodesReady": (Node.State.READY, Node.State.DEFERRED),
    "DAG_NodesUnready": (Node.State.WAITING, Node.State.STOPPED),
    "DAG_NodesFailed": (Node.State.FAILED,),
    "DAG_NodesFutile": (Node.State.FUTILE,),
}
# Which count of its category's entry in `Dag.throttles` a node in each state adds to
_THROTTLE_COUNTS = {
    Node.State.READY.value: "ready",
    Node.State.SUBMITTING.value: "queued",
    Node.State.QUEUED.value: "queued",
}


def count_nodes(dag: Dag, *states: str) -> int:
    """How many nodes are in any of these states. It needs no query."""
    return sum(dag.counts.get(state, 0) for state in states)


def add_to_counts(dag: Dag, state: str, category: str, change: int) -> None:
    dag.counts[state] = dag.counts.get(state, 0) + change
    if category and state in _THROTTLE_COUNTS:
        dag.throttles[category][_THROTTLE_COUNTS[state]] += change


def status_attributes(dag: Dag) -> Ad:
    """The attributes in which the controller's ad shows the DAG's progress, named as DAGMan names them."""
    numbers = {
        "DAG_NodesTotal": dag.size,
        **{name: count_nodes(dag, *states) for name, states in _STATES_BY_ATTRIBUTE.items()},
        **{f"DAG_Jobs{name.capitalize()}": dag.jobs.get(name, 0) for name in _PUBLISHED_JOB_COUNTS},
        "DAG_Status": int(dag.status),
        "DAG_InRecovery": 0,
    }
    return {name: str(number) for name, number in numbers.items()}
