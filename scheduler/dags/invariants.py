"""Checks of the rules that DAGs' rows always keep, for `check-pool` and the tests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, Exists, OuterRef, Q

from caraway.language.dag.workflow import Kind
from scheduler.dags.attempts import tally_of
from scheduler.dags.counts import UNDER_WAY, status_attributes
from scheduler.models import Dag, Job, Node
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key


def dag_violations() -> Iterator[str]:
    controllers = Job.objects.filter(id=OuterRef("controller") * PROCS_PER_CLUSTER)
    unpruned = Dag.objects.filter(Q(ended_at=None) | Exists(controllers))
    for dag in unpruned.exclude(controller=None).iterator():
        for violation in (*_check_counts(dag), *_check_controller(dag), *_check_order(dag)):
            yield f"The DAG of job {dag.controller_id}.0 {violation}."


def _check_counts(dag: Dag) -> Iterator[str]:
    nodes = dag.nodes.exclude(kind=Kind.JOIN)
    found = Counter(dict(nodes.values_list("state").annotate(Count("id"))))
    if found != Counter(dag.counts) or found.total() != dag.size:
        yield f"counts its {dag.size} nodes as {dag.counts}, and has {dict(found)}"
    if dag.ended_at and any(found[state] for state in UNDER_WAY):
        yield "has ended with nodes under way"
    tallies = [tally_of(node) for node in nodes.filter(state=Node.State.QUEUED).only("tally")]
    for name in ("idle", "running", "held"):
        jobs = sum(getattr(tally, name) for tally in tallies)
        if dag.jobs.get(name, 0) != jobs:
            yield f"counts {dag.jobs.get(name, 0)} {name} jobs, and its nodes have {jobs}"
    queued = nodes.filter(state__in=(Node.State.SUBMITTING, Node.State.QUEUED)).exclude(category="")
    in_use = Counter(queued.values_list("category", flat=True))
    for category, throttle in dag.throttles.items():
        if not in_use[category] == throttle["queued"] <= throttle["limit"]:
            yield f"has {in_use[category]} nodes of the category {category} queued, and counts {throttle}"


def _check_controller(dag: Dag) -> Iterator[str]:
    controller = Job.objects.filter(id=job_key(dag.controller_id or 0, 0)).first()
    if controller is None:
        if not dag.ended_at:  # the controller of a DAG that has ended may have been pruned
            yield "has no controller"
        return
    if dag.ended_at and controller.in_queue:
        yield "has ended, and its controller is still in the queue"
    if not status_attributes(dag).items() <= controller.attributes.items():
        yield "disagrees with its controller's attributes"


def _check_order(dag: Dag) -> Iterator[str]:
    """No node is under way before its parents are done, and none waits once they are."""
    if dag.phase != Dag.Phase.RUNNING:
        return
    unfinished_parents = Counter[int]()
    parents_first = Node.objects.filter(dag=dag).order_by("id").only("name", "kind", "state", "children")
    for node in parents_first.iterator():
        if node.state != Node.State.DONE:
            unfinished_parents.update(node.children)
        if node.state in UNDER_WAY and unfinished_parents[node.number]:
            yield f"began the node {node.name} before its parents were done"
        if (
            node.state == Node.State.WAITING
            and not unfinished_parents[node.number]
            and node.kind != Kind.FINAL
        ):
            yield f"left the node {node.name} waiting for nothing"
