"""Turning a Workflow into rows, in short transactions. They stay hidden until the DAG has a controller."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from django.db.models import Exists, OuterRef

from caraway.errors import BadInput
from caraway.language.dag import workflow as language
from caraway.language.dag.workflow import Kind, Work, Workflow
from scheduler import db
from scheduler.dags.counts import add_to_counts
from scheduler.models import Dag, InlineDescription, Job, Node
from scheduler.models.jobs import PROCS_PER_CLUSTER

_CHUNK = 2000
_CHUNK_TEXT = 8_000_000
_ABANDONED_SECONDS = 3600
_LONGEST_PARENT_NAMES = 2000
_LONGEST_CATEGORY = 2000  # bytes: nodes are indexed by it, and PostgreSQL refuses a long key
_DEFAULT_WORK = {field.name: getattr(Work(), field.name) for field in fields(Work)}
_COLUMNS = (
    "id", "dag_id", "name", "kind", "layer", "work", "priority", "category", "parent_names", "children",
    "opening", "state", "waiting_on",
)  # fmt: skip
_KEPT_ON_RETRY = ("began_at", "started_at", "ended_at", "tally")  # a done node's, copied to the next run
_NOTHING_KEPT = (None,) * len(_KEPT_ON_RETRY)


def store(dag: Dag, workflow: Workflow, resumes: Dag | None) -> None:
    """Save the DAG with its nodes. Its counts are left for the caller to save."""
    nodes = workflow.nodes
    done = _done_nodes(resumes) if resumes else {}
    for node in nodes:
        node.done |= node.name in done and node.kind in (Kind.JOB, Kind.SUBDAG)
    dag.size = sum(node.kind != Kind.JOIN for node in nodes)
    dag.layers = nodes[-1].layer + 1
    dag.final_number = len(nodes) - 1 if nodes[-1].kind == Kind.FINAL else None
    limits = {name: limit for name, limit in workflow.category_limits.items() if limit}
    if any(len(name.encode()) > _LONGEST_CATEGORY for name in limits):
        raise BadInput(f"A category's name, with its splices, may have at most {_LONGEST_CATEGORY:,} bytes.")
    dag.throttles = {name: {"limit": limit, "ready": 0, "queued": 0} for name, limit in limits.items()}
    with db.writing():
        dag.save()
    for rows in _in_chunks(_rows(dag, nodes, done)):
        with db.writing():
            db.insert(Node, _COLUMNS + _KEPT_ON_RETRY, rows)
    texts = ((dag.node_key(at), dag.id, text) for at, text in enumerate(workflow.descriptions))
    for descriptions in db.chunks(texts, _CHUNK):
        with db.writing():
            db.insert(InlineDescription, ("id", "dag_id", "text"), descriptions)


def _in_chunks(rows: Iterator[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    """Split rows by number and by size, since one VARS line can give every node a long value."""
    work_column = _COLUMNS.index("work")
    chunk: list[tuple[Any, ...]] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += len(row[work_column])
        if len(chunk) == _CHUNK or size > _CHUNK_TEXT:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


def _done_nodes(dag: Dag) -> dict[str, tuple[Any, ...]]:
    rows = dag.nodes.filter(state=Node.State.DONE).values_list("name", *_KEPT_ON_RETRY)
    return {name: (*times, tally and db.as_json(tally)) for name, *times, tally in rows}


def _rows(
    dag: Dag, nodes: list[language.Node], done: dict[str, tuple[Any, ...]]
) -> Iterator[tuple[Any, ...]]:
    """Yield each node's row, and add it to the DAG's counts. `nodes` has parents before their children."""
    numbers = {node: number for number, node in enumerate(nodes)}
    # What each node adds to its children's parent names. A join adds its own parents', or None if too many.
    known_as: dict[language.Node, str | None] = {}
    for node, number in numbers.items():
        waiting_on = sum(not parent.done for parent in node.parents)
        if node.kind == Kind.FINAL:
            waiting_on += 1  # no parent releases it: `shutdown` starts it
        parent_names = _join_names([known_as[parent] for parent in node.parents])
        category = node.category if node.category in dag.throttles else ""
        if node.kind == Kind.JOIN:
            opening = Node.State.DONE
            node.done = not waiting_on
            known_as[node] = parent_names
        else:
            opening = Node.State.PRE_DUE if node.work.pre else Node.State.READY
            known_as[node] = node.name
        if node.done:
            state = Node.State.DONE
        elif waiting_on:
            state = Node.State.WAITING
        else:
            state = opening
        if node.kind != Kind.JOIN:
            add_to_counts(dag, state.value, category, 1)
        work = _without_defaults(node.work)
        yield (
            dag.node_key(number), dag.id, node.name, node.kind.value, node.layer, db.as_json(work),
            node.priority, category, parent_names or "", str([numbers[child] for child in node.children]),
            opening.value, state.value, waiting_on,
            *(done.get(node.name, _NOTHING_KEPT) if node.done else _NOTHING_KEPT),
        )  # fmt: skip


def _without_defaults(work: Work) -> dict[str, Any]:
    return {
        name: getattr(work, name) for name, default in _DEFAULT_WORK.items() if getattr(work, name) != default
    }


def _join_names(names: list[str | None]) -> str | None:
    text = ",".join(name for name in names if name)
    return None if None in names or len(text) > _LONGEST_PARENT_NAMES else text


def discard_if_hidden(dag: Dag) -> None:
    if Dag.objects.filter(id=dag.id, controller=None).exists():
        _discard(dag)


def _discard(dag: Dag) -> None:
    while first := dag.in_order().values_list("id", flat=True).first():
        with db.writing():
            db.delete(Node.objects.filter(id__range=(first, first + _CHUNK)))
    with db.writing():
        Dag.objects.filter(id=dag.id).delete()


def discard_abandoned() -> None:
    """Delete the hidden DAGs that a server left behind by dying while it stored them."""
    for dag in Dag.objects.filter(controller=None, created_at__lt=time.time() - _ABANDONED_SECONDS):
        discard_if_hidden(dag)


def discard_pruned() -> None:
    """Delete the DAGs whose controllers have been pruned from history, sub-DAGs before their parents."""
    controllers = Job.objects.filter(id=OuterRef("controller") * PROCS_PER_CLUSTER)
    pruned = Dag.objects.filter(~Exists(controllers), ended_at__isnull=False)
    for dag in pruned.order_by("-id"):
        if not Dag.objects.filter(parent=dag).exists():
            _discard(dag)
