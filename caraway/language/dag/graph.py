"""Builds a DAG's edges, sorts its nodes into layers, and reports cycles."""

from __future__ import annotations

from caraway.errors import BadInput
from caraway.language.dag.workflow import Kind, Location, Node, Work
from caraway.language.prose import excerpt

_MAX_NAMES_SHOWN = 20


def connect(parents: list[Node], children: list[Node], location: Location) -> list[Node]:
    """Make each child wait for each parent, and return the nodes that this adds.

    Many parents and many children are linked through one JOIN node, so that edges add up rather than
    multiply.
    """
    if len(parents) * len(children) > 2 * (len(parents) + len(children)):
        join = Node("", Kind.JOIN, location, Work())
        connect(parents, [join], location)
        connect([join], children, location)
        return [join]
    for child in children:
        for parent in parents:
            if parent not in child.parents:
                child.parents[parent] = location
                parent.children.append(child)
    return []


def in_layers(nodes: list[Node]) -> list[Node]:
    """Set each node's layer and sort by it, with the FINAL node last. Raises BadInput for a cycle."""
    parents_left = {node: len(node.parents) for node in nodes}
    reached = [node for node in nodes if not node.parents]
    for node in reached:
        for child in node.children:
            child.layer = max(child.layer, node.layer + (child.kind != Kind.JOIN))
            parents_left[child] -= 1
            if not parents_left[child]:
                reached.append(child)
    if len(reached) < len(nodes):
        raise _cycle_error(parents_left)
    for node in nodes:
        if node.kind == Kind.FINAL and len(nodes) > 1:
            node.layer = max(other.layer for other in nodes) + 1
    return sorted(nodes, key=lambda node: (node.layer, node.kind == Kind.JOIN))


def _cycle_error(parents_left: dict[Node, int]) -> BadInput:
    """An error that names one cycle, given each node's count of parents that were never reached.

    Each unreached node has an unreached parent, so following parents must come back to a node already seen.
    """
    path: dict[Node, int] = {}
    node = next(node for node, count in parents_left.items() if count)
    while node not in path:
        path[node] = len(path)
        node = next(parent for parent in node.parents if parents_left[parent])
    cycle = [node, *list(path)[: path[node] : -1]]
    last_edge = max(child.parents[cycle[index - 1]] for index, child in enumerate(cycle))
    names = [excerpt(node.name) for node in cycle if node.kind != Kind.JOIN]
    more = len(names) - _MAX_NAMES_SHOWN
    if more > 0:
        names[_MAX_NAMES_SHOWN:] = [f"({more:,} more)"]
    return last_edge.error(f"These nodes wait for one another in a cycle: {' -> '.join([*names, names[0]])}.")
