"""Lays out some of a DAG's layers as columns. A wide layer is folded into one box."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

from django.db.models import Count

from caraway.language.dag.workflow import Kind
from console.dags.pages.node_styles import Look, look_of, worded
from scheduler.dags.overview import GROUP_OF, GROUPS
from scheduler.dags.progress import S
from scheduler.models import Dag, Node
from scheduler.models.dags import NODES_PER_DAG

WIDEST = 12  # nodes in a layer that is not folded
SHOWN = 6  # layers of a DAG that has too many to show whole
DEEPEST = 10
WIDTH, HEIGHT, COLUMN, GAP, MARGIN = 152, 32, 204, 10, 12
_FOLD_HEAD, _FOLD_LINE = 46, 18
_NAME_LENGTH = 16

Key = tuple[int, int | None]
"""A layer, and a node's number unless the layer is folded."""


@dataclass
class Box:
    key: Key
    height: int = HEIGHT
    x: float = 0
    y: float = 0
    node: Node | None = None
    look: Look | None = None
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def middle(self) -> float:
        return self.y + self.height / 2

    @property
    def name(self) -> str:
        """Generated names tend to differ at their ends."""
        name = self.node.name if self.node else ""
        return name if len(name) <= _NAME_LENGTH else f"{name[:7]}\N{HORIZONTAL ELLIPSIS}{name[-8:]}"

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def lines(self) -> list[tuple[int, str, str, int]]:
        return [(_FOLD_HEAD + 10 + at * _FOLD_LINE, *line) for at, line in enumerate(worded(self.counts))]


@dataclass
class Graph:
    layers: range
    boxes: list[Box]
    edges: list[str]
    width: int
    height: int
    box_width: int = WIDTH


def layers_around(dag: Dag, first: int | None, focus: Node | None) -> range:
    """From the layer that was asked for, or else where the action is."""
    if dag.layers <= DEEPEST:
        return range(dag.layers)
    if first is None:
        first = (focus.layer if focus else _busy_layer(dag)) - 2
    first = max(0, min(first, dag.layers - SHOWN))
    return range(first, first + SHOWN)


def _busy_layer(dag: Dag) -> int:
    for state in (S.FAILED, S.QUEUED, S.SUBMITTING, S.PRE, S.POST, S.READY, S.STOPPED):
        if dag.counts.get(state):
            in_index_order = dag.nodes.filter(state=state).order_by("category", "-priority", "id")
            return in_index_order.values_list("layer", flat=True).first() or 0
    return dag.layers if dag.counts.get(S.DONE) else 0


def draw(dag: Dag, layers: range) -> Graph:
    real = dag.nodes.exclude(kind=Kind.JOIN)
    counts = {layer: dict.fromkeys(GROUPS, 0) for layer in layers}
    grouped = real.filter(layer__range=(layers[0], layers[-1])).values_list("layer", "state")
    for layer, state, number in grouped.annotate(Count("kind")):
        counts[layer][GROUP_OF[state]] += number
    folded = frozenset(layer for layer in layers if sum(counts[layer].values()) > WIDEST)
    columns: dict[int, list[Box]] = {layer: [] for layer in layers}
    for layer in folded:
        height = _FOLD_HEAD + 4 + _FOLD_LINE * len(worded(counts[layer]))
        columns[layer].append(Box((layer, None), height, counts=counts[layer]))
    for node in real.filter(layer__in=set(layers) - folded).defer("children", "work"):
        look = look_of(node, dag.ended_at is not None)
        columns[node.layer].append(Box((node.layer, node.number), node=node, look=look))
    links = _links(dag.id, dag.created_at, layers, folded)
    height = _place(list(columns.values()), links)
    boxes = {box.key: box for column in columns.values() for box in column}
    edges = [_curve(boxes[source], boxes[target]) for source, target in links]
    edges += _loose_ends(layers, columns)
    width = 2 * MARGIN + WIDTH + COLUMN * (len(layers) - 1)
    return Graph(layers, list(boxes.values()), edges, width, height)


@lru_cache(maxsize=256)
def _links(dag_id: int, _created_at: float, layers: range, folded: frozenset[int]) -> list[tuple[Key, Key]]:
    """The edges between boxes. They never change, and a folded layer makes them slow to find."""
    nodes = Node.objects.filter(dag=dag_id, layer__range=(layers[0], layers[-1]))
    rows = sorted(nodes.values_list("id", "layer", "kind", "children"), reverse=True)
    stands_for: dict[int, set[Key]] = {}
    links: set[tuple[Key, Key]] = set()
    for key, layer, kind, children in rows:  # children first
        number = key % NODES_PER_DAG
        targets = {target for child in children for target in stands_for.get(child, ())}
        if kind == Kind.JOIN:
            stands_for[number] = targets
        else:
            source = (layer, None if layer in folded else number)
            stands_for[number] = {source}
            links.update((source, target) for target in targets)
    return sorted(links, key=str)


def _place(columns: list[list[Box]], links: list[tuple[Key, Key]]) -> int:
    """Each column is centred, and sorted by where its parents are, which untangles most edges."""
    parents: defaultdict[Key, list[Key]] = defaultdict(list)
    for source, target in links:
        parents[target].append(source)
    heights = [sum(box.height + GAP for box in column) - GAP for column in columns]
    skips = any(target[0] - source[0] > 1 for source, target in links)
    whole = max(heights) + 2 * (HEIGHT if skips else MARGIN)
    middles: dict[Key, float] = {}
    for at, column in enumerate(columns):
        column.sort(key=lambda box: (fmean([middles[key] for key in parents[box.key]] or [0]), box.key[1]))
        y = (whole - heights[at]) / 2
        for box in column:
            box.x, box.y = MARGIN + at * COLUMN, y
            middles[box.key] = box.middle
            y += box.height + GAP
    return whole


def _curve(source: Box, target: Box) -> str:
    """An edge that skips a layer bows, or it would seem to belong to the node that it passes behind."""
    start, end = source.x + WIDTH, target.x
    bend = (COLUMN - WIDTH) / 2
    bow = 0 if end - start < COLUMN else 1.6 * HEIGHT * (1 if source.middle < target.middle else -1)
    controls = f"{start + bend:g},{source.middle + bow:g} {end - bend:g},{target.middle + bow:g}"
    return f"M{start:g},{source.middle:g} C{controls} {end:g},{target.middle:g}"


def _loose_ends(layers: range, columns: dict[int, list[Box]]) -> list[str]:
    """Stubs towards the earlier layers that are not shown: every node but FINAL has a parent there."""
    first = [box for box in columns[layers[0]] if not box.node or box.node.kind != Kind.FINAL]
    return [f"M0,{box.middle:g} H{box.x:g}" for box in first if layers[0]]
