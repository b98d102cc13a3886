"""How a node's state is shown: by a colour class, an icon and words."""

from __future__ import annotations

from typing import NamedTuple

from scheduler.dags.attempts import tally_of
from scheduler.models import Node


class NodeStyle(NamedTuple):
    tone: str
    icon: str
    label: str


_BY_STATE: dict[str, NodeStyle] = {
    Node.State.WAITING: NodeStyle("waiting", "circle-dashed", "Waiting for parents"),
    Node.State.PRE_DUE: NodeStyle("idle", "clock", "PRE script is due"),
    Node.State.PRE: NodeStyle("running", "play", "PRE script"),
    Node.State.READY: NodeStyle("idle", "clock", "Ready"),
    Node.State.SUBMITTING: NodeStyle("idle", "clock", "Being submitted"),
    Node.State.QUEUED: NodeStyle("idle", "clock", "Idle"),
    Node.State.POST_DUE: NodeStyle("idle", "clock", "POST script is due"),
    Node.State.POST: NodeStyle("running", "play", "POST script"),
    Node.State.DEFERRED: NodeStyle("idle", "clock", "Script deferred"),
    Node.State.DONE: NodeStyle("completed", "check", "Done"),
    Node.State.FAILED: NodeStyle("failed", "triangle-alert", "Failed"),
    Node.State.FUTILE: NodeStyle("futile", "ban", "Blocked by a failure"),
    Node.State.STOPPED: NodeStyle("removed", "x", "Stopped"),
}
_GROUP_LABELS = {"active": "in progress", "futile": "blocked"}


def style_of(node: Node, dag_ended: bool) -> NodeStyle:
    if node.state == Node.State.QUEUED:
        tally = tally_of(node)
        if tally.held:
            return NodeStyle("held", "pause", "Held")
        if tally.running:
            return NodeStyle("running", "play", "Running")
    style = _BY_STATE[node.state]
    return style._replace(label="Not run") if dag_ended and node.state == Node.State.WAITING else style


def labelled_counts(counts: dict[str, int]) -> list[tuple[str, str, int]]:
    """The groups of states that have nodes, each as its name, its label and its count."""
    return [(group, _GROUP_LABELS.get(group, group), count) for group, count in counts.items() if count]
