"""Edges, layers and cycles."""

from __future__ import annotations

from caraway.errors import BadInput
from caraway.language.dag.workflow import Kind, Node, Place, Work
from caraway.language.prose import excerpt

_NAMED_OF_A_CYCLE = 20


def connect(parents: list[Node], children: list[Node], place: Place) -> list[Node]:
    """Make each child wait for each parent. Returns the join that this took, if any."""
    if len(parents) * len(children) > 2 * (len(parents) + len(children)):
        join = Node("", Kind.JOIN, place, Work())
        connect(parents, [join], place)
        connect([join], children, place)
        return [join]
    for child in children:
        for parent in parents:
            if parent not in child.parents:
                child.parents[parent] = place
                parent.children.append(child)
    return []


def in_layers(nodes: list[Node]) -> list[Node]:
    """Give each node its layer and sort by that, or name a cycle. The FINAL node comes last, on its own."""
    waiting = {node: len(node.parents) for node in nodes}
    reached = [node for node in nodes if not node.parents]
    for node in reached:
        for child in node.children:
            child.layer = max(child.layer, node.layer + (child.kind != Kind.JOIN))
            waiting[child] -= 1
            if not waiting[child]:
                reached.append(child)
    if len(reached) < len(nodes):
        raise _cycle(waiting)
    for node in nodes:
        if node.kind == Kind.FINAL and len(nodes) > 1:
            node.layer = max(other.layer for other in nodes) + 1
    return sorted(nodes, key=lambda node: (node.layer, node.kind == Kind.JOIN))


def _cycle(waiting: dict[Node, int]) -> BadInput:
    """Each node that still waits has a parent that does, so going from parent to parent must come round."""
    path: dict[Node, int] = {}
    node = next(node for node, count in waiting.items() if count)
    while node not in path:
        path[node] = len(path)
        node = next(parent for parent in node.parents if waiting[parent])
    cycle = [node, *list(path)[: path[node] : -1]]
    closed_at = max(child.parents[cycle[at - 1]] for at, child in enumerate(cycle))
    names = [excerpt(node.name) for node in cycle if node.kind != Kind.JOIN]
    if (more := len(names) - _NAMED_OF_A_CYCLE) > 0:
        names[_NAMED_OF_A_CYCLE:] = [f"({more:,} more)"]
    return closed_at.fault(f"These nodes wait for one another in a cycle: {' -> '.join([*names, names[0]])}.")
