"""How a node's state is shown: by a colour class, an icon and words."""

from __future__ import annotations

from typing import NamedTuple

from scheduler.dags.progress import S
from scheduler.dags.results import tally_of
from scheduler.models import Node


class Look(NamedTuple):
    tone: str
    icon: str
    label: str


_BY_STATE: dict[str, Look] = {
    S.WAITING: Look("waiting", "circle-dashed", "Waiting for parents"),
    S.PRE_DUE: Look("idle", "clock", "PRE script is due"),
    S.PRE: Look("running", "play", "PRE script"),
    S.READY: Look("idle", "clock", "Ready"),
    S.SUBMITTING: Look("idle", "clock", "Being submitted"),
    S.QUEUED: Look("idle", "clock", "Idle"),
    S.POST_DUE: Look("idle", "clock", "POST script is due"),
    S.POST: Look("running", "play", "POST script"),
    S.DEFERRED: Look("idle", "clock", "Script deferred"),
    S.DONE: Look("completed", "check", "Done"),
    S.FAILED: Look("failed", "triangle-alert", "Failed"),
    S.FUTILE: Look("futile", "ban", "Blocked by a failure"),
    S.STOPPED: Look("removed", "x", "Stopped"),
}
GROUP_WORDS = {"active": "in progress", "futile": "blocked"}


def look_of(node: Node, ended: bool) -> Look:
    if node.state == S.QUEUED:
        tally = tally_of(node)
        if tally.held:
            return Look("held", "pause", "Held")
        if tally.running:
            return Look("running", "play", "Running")
    look = _BY_STATE[node.state]
    return look._replace(label="Not run") if ended and node.state == S.WAITING else look


def worded(counts: dict[str, int]) -> list[tuple[str, str, int]]:
    """The groups that have nodes: each one's name, its words, and its count."""
    return [(group, GROUP_WORDS.get(group, group), count) for group, count in counts.items() if count]
