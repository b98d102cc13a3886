"""The graph of a DAG: some of its layers, laid out as columns. A wide layer is folded into one box."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

from django.db.models import Count

from caraway.language.dag.workflow import Kind
from console.dags.pages.node_styles import NodeStyle, labelled_counts, style_of
from scheduler.dags.overview import GROUP_OF, GROUPS
from scheduler.models import Dag, Node
from scheduler.models.dags import NODES_PER_DAG

MAX_UNFOLDED_NODES = 12  # in one layer
LAYERS_SHOWN = 6  # at a time, if the DAG has more than MAX_WHOLE_LAYERS
MAX_WHOLE_LAYERS = 10  # a DAG with no more layers than this is shown whole
# In pixels
BOX_WIDTH = 152
BOX_HEIGHT = 32
COLUMN_WIDTH = 204
GAP = 10
MARGIN = 12
_FOLD_HEAD_HEIGHT = 46
_FOLD_LINE_HEIGHT = 18

_NAME_LENGTH = 16

Key = tuple[int, int | None]
"""A layer, and a node's number unless the layer is folded."""


@dataclass
class Box:
    key: Key
    height: int = BOX_HEIGHT
    x: float = 0
    y: float = 0
    node: Node | None = None
    style: NodeStyle | None = None
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def middle(self) -> float:
        return self.y + self.height / 2

    @property
    def name(self) -> str:
        """The node's name, shortened in the middle, since generated names tend to differ at their ends."""
        name = self.node.name if self.node else ""
        return name if len(name) <= _NAME_LENGTH else f"{name[:7]}\N{HORIZONTAL ELLIPSIS}{name[-8:]}"

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def lines(self) -> list[tuple[int, str, str, int]]:
        """A folded layer's lines of text, each as its y, its group of states, its label and its count."""
        return [
            (_FOLD_HEAD_HEIGHT + 10 + index * _FOLD_LINE_HEIGHT, *line)
            for index, line in enumerate(labelled_counts(self.counts))
        ]


@dataclass
class Graph:
    layers: range
    boxes: list[Box]
    edges: list[str]
    width: int
    height: int
    box_width: int = BOX_WIDTH


def layers_around(dag: Dag, first: int | None, focus: Node | None) -> range:
    """The layers to show: from `first`, or else around the chosen node or the busiest layer."""
    if dag.layers <= MAX_WHOLE_LAYERS:
        return range(dag.layers)
    if first is None:
        first = (focus.layer if focus else _busy_layer(dag)) - 2
    first = max(0, min(first, dag.layers - LAYERS_SHOWN))
    return range(first, first + LAYERS_SHOWN)


def _busy_layer(dag: Dag) -> int:
    for state in (
        Node.State.FAILED,
        Node.State.QUEUED,
        Node.State.SUBMITTING,
        Node.State.PRE,
        Node.State.POST,
        Node.State.READY,
        Node.State.STOPPED,
    ):
        if dag.counts.get(state):
            in_index_order = dag.nodes.filter(state=state).order_by("category", "-priority", "id")
            return in_index_order.values_list("layer", flat=True).first() or 0
    return dag.layers if dag.counts.get(Node.State.DONE) else 0


def draw(dag: Dag, layers: range) -> Graph:
    nodes = dag.nodes.exclude(kind=Kind.JOIN)
    counts = {layer: dict.fromkeys(GROUPS, 0) for layer in layers}
    grouped = nodes.filter(layer__range=(layers[0], layers[-1])).values_list("layer", "state")
    for layer, state, number in grouped.annotate(Count("kind")):
        counts[layer][GROUP_OF[state]] += number
    folded = frozenset(layer for layer in layers if sum(counts[layer].values()) > MAX_UNFOLDED_NODES)
    columns: dict[int, list[Box]] = {layer: [] for layer in layers}
    for layer in folded:
        height = _FOLD_HEAD_HEIGHT + 4 + _FOLD_LINE_HEIGHT * len(labelled_counts(counts[layer]))
        columns[layer].append(Box((layer, None), height, counts=counts[layer]))
    for node in nodes.filter(layer__in=set(layers) - folded).defer("children", "work"):
        style = style_of(node, dag.ended_at is not None)
        columns[node.layer].append(Box((node.layer, node.number), node=node, style=style))
    links = _links(dag.id, dag.created_at, layers, folded)
    height = _set_positions(list(columns.values()), links)
    boxes = {box.key: box for column in columns.values() for box in column}
    edges = [_curve(boxes[source], boxes[target]) for source, target in links]
    edges += _stubs(layers, columns)
    width = 2 * MARGIN + BOX_WIDTH + COLUMN_WIDTH * (len(layers) - 1)
    return Graph(layers, list(boxes.values()), edges, width, height)


@lru_cache(maxsize=256)
def _links(dag_id: int, _created_at: float, layers: range, folded: frozenset[int]) -> list[tuple[Key, Key]]:
    """The edges between boxes, passing through JOIN nodes.

    They are cached, since they never change and a folded layer makes them slow to find. `_created_at` is part
    of the key only, in case an id is used again.
    """
    nodes = Node.objects.filter(dag=dag_id, layer__range=(layers[0], layers[-1]))
    rows = sorted(nodes.values_list("id", "layer", "kind", "children"), reverse=True)
    boxes_of: dict[int, set[Key]] = {}
    links: set[tuple[Key, Key]] = set()
    for key, layer, kind, children in rows:  # children first
        number = key % NODES_PER_DAG
        targets = {target for child in children for target in boxes_of.get(child, ())}
        if kind == Kind.JOIN:
            boxes_of[number] = targets
        else:
            source = (layer, None if layer in folded else number)
            boxes_of[number] = {source}
            links.update((source, target) for target in targets)
    return sorted(links, key=str)


def _set_positions(columns: list[list[Box]], links: list[tuple[Key, Key]]) -> int:
    """Position the boxes, and return the graph's height.

    Each column is centred, and sorted by where its boxes' parents are, which untangles most edges.
    """
    parents: defaultdict[Key, list[Key]] = defaultdict(list)
    for source, target in links:
        parents[target].append(source)
    heights = [sum(box.height + GAP for box in column) - GAP for column in columns]
    skips = any(target[0] - source[0] > 1 for source, target in links)
    total_height = max(heights) + 2 * (BOX_HEIGHT if skips else MARGIN)
    middles: dict[Key, float] = {}
    for index, column in enumerate(columns):
        column.sort(key=lambda box: (fmean([middles[key] for key in parents[box.key]] or [0]), box.key[1]))
        y = (total_height - heights[index]) / 2
        for box in column:
            box.x = MARGIN + index * COLUMN_WIDTH
            box.y = y
            middles[box.key] = box.middle
            y += box.height + GAP
    return total_height


def _curve(source: Box, target: Box) -> str:
    """An edge's SVG path. One that skips a layer bows, so as not to seem part of a node that it passes."""
    start = source.x + BOX_WIDTH
    end = target.x
    bend = (COLUMN_WIDTH - BOX_WIDTH) / 2
    bow = 0.0
    if end - start >= COLUMN_WIDTH:
        bow = 1.6 * BOX_HEIGHT if source.middle < target.middle else -1.6 * BOX_HEIGHT
    controls = f"{start + bend:g},{source.middle + bow:g} {end - bend:g},{target.middle + bow:g}"
    return f"M{start:g},{source.middle:g} C{controls} {end:g},{target.middle:g}"


def _stubs(layers: range, columns: dict[int, list[Box]]) -> list[str]:
    """Short edges towards the earlier layers that are not shown. Every node but FINAL has a parent there."""
    if layers[0] == 0:
        return []
    with_parents = [box for box in columns[layers[0]] if not box.node or box.node.kind != Kind.FINAL]
    return [f"M0,{box.middle:g} H{box.x:g}" for box in with_parents]
