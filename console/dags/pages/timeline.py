"""A page of nodes, each with a bar for when it waited and when it ran."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

from caraway.language.dag.workflow import Kind
from console.dags.pages.node_styles import NodeStyle, style_of
from scheduler.dags.overview import GROUPS
from scheduler.models import Dag, Node

PAGE = 30
_MIN_BAR_WIDTH = 0.003  # of the whole width


class Span(NamedTuple):
    """A bar's start and width, as percentages."""

    x: str
    width: str


@dataclass
class Row:
    node: Node
    style: NodeStyle
    waited: Span | None = None
    ran: Span | None = None
    seconds: float | None = None


@dataclass
class Timeline:
    rows: list[Row]
    start: float | None
    seconds: float
    next_number: int | None
    """The number of the node that the next page starts with."""


def timeline(dag: Dag, first: int, layer: int | None, group: str) -> Timeline:
    nodes = (
        dag.in_order().filter(id__gte=dag.node_key(first)).exclude(kind=Kind.JOIN).defer("children", "work")
    )
    if layer is not None:
        nodes = nodes.filter(layer=layer)
    if group:
        nodes = nodes.filter(state__in=GROUPS[group])
    found = list(nodes[: PAGE + 1])
    now = dag.ended_at or time.time()
    rows = [Row(node, style_of(node, dag.ended_at is not None)) for node in found[:PAGE]]
    begun = [(row, row.node.began_at) for row in rows if row.node.began_at]
    start = min((began for _, began in begun), default=0)
    last_end = max((row.node.ended_at or now for row, _ in begun), default=0)
    length = (last_end - start) or 1

    def span(since: float, until: float) -> Span:
        width = max((until - since) / length, _MIN_BAR_WIDTH)
        return Span(f"{min((since - start) / length, 1 - width):.2%}", f"{width:.2%}")

    for row, began in begun:
        end = row.node.ended_at or now
        started = row.node.started_at
        if started is None and row.style.tone not in ("idle", "held"):  # scripts alone, or no job at all
            started = began
        row.waited = span(began, started or end)
        if started:
            row.ran, row.seconds = span(started, end), end - started
    next_number = found[PAGE].number if len(found) > PAGE else None
    return Timeline(rows, start or None, length, next_number)
