"""A page of nodes, each with a bar for when it waited and when it ran."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

from caraway.language.dag.workflow import Kind
from console.dags.pages.node_styles import Look, look_of
from scheduler.dags.overview import GROUPS
from scheduler.models import Dag, Node

PAGE = 30
_THINNEST = 0.003  # of the whole width


class Span(NamedTuple):
    x: str
    width: str


@dataclass
class Row:
    node: Node
    look: Look
    waited: Span | None = None
    ran: Span | None = None
    seconds: float | None = None


@dataclass
class Timeline:
    rows: list[Row]
    start: float | None
    seconds: float
    following: int | None
    """The number of the node that the next page starts with."""


def timeline(dag: Dag, first: int, layer: int | None, group: str) -> Timeline:
    nodes = (
        dag.in_order().filter(id__gte=dag.node_key(first)).exclude(kind=Kind.JOIN).defer("children", "work")
    )
    if layer is not None:
        nodes = nodes.filter(layer=layer)
    if group:
        nodes = nodes.filter(state__in=GROUPS[group])
    found, now = list(nodes[: PAGE + 1]), dag.ended_at or time.time()
    rows = [Row(node, look_of(node, dag.ended_at is not None)) for node in found[:PAGE]]
    begun = [(row, row.node.began_at) for row in rows if row.node.began_at]
    start = min((began for _, began in begun), default=0)
    length = max((row.node.ended_at or now for row, _ in begun), default=0) - start or 1

    def span(since: float, until: float) -> Span:
        width = max((until - since) / length, _THINNEST)
        return Span(f"{min((since - start) / length, 1 - width):.2%}", f"{width:.2%}")

    for row, began in begun:
        end, started = row.node.ended_at or now, row.node.started_at
        if started is None and row.look.tone not in ("idle", "held"):  # scripts alone, or no job at all
            started = began
        row.waited = span(began, started or end)
        if started:
            row.ran, row.seconds = span(started, end), end - started
    return Timeline(rows, start or None, length, found[PAGE].number if len(found) > PAGE else None)
