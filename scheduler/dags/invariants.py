"""The rules that the records of DAGs always keep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, Exists, OuterRef, Q

from caraway.language.dag.workflow import Kind
from scheduler.dags.attempts import tally_of
from scheduler.dags.updates import UNDER_WAY, S, attributes_of
from scheduler.models import Dag, Job, Node
from scheduler.models.jobs import PROCS_PER_CLUSTER, job_key


def dags_add_up() -> Iterator[str]:
    controllers = Job.objects.filter(id=OuterRef("controller") * PROCS_PER_CLUSTER)
    unpruned = Dag.objects.filter(Q(ended_at=None) | Exists(controllers))
    for dag in unpruned.exclude(controller=None).iterator():
        for fault in (*_counts(dag), *_controller(dag), *_order(dag)):
            yield f"The DAG of job {dag.controller_id}.0 {fault}."


def _counts(dag: Dag) -> Iterator[str]:
    nodes = dag.nodes.exclude(kind=Kind.JOIN)
    found = Counter(dict(nodes.values_list("state").annotate(Count("id"))))
    if found != Counter(dag.counts) or found.total() != dag.size:
        yield f"counts its {dag.size} nodes as {dag.counts}, and has {dict(found)}"
    if dag.ended_at and any(found[state] for state in UNDER_WAY):
        yield "has ended with nodes under way"
    tallies = [tally_of(node) for node in nodes.filter(state=S.QUEUED).only("tally")]
    for name in ("idle", "running", "held"):
        if dag.jobs.get(name, 0) != (jobs := sum(getattr(tally, name) for tally in tallies)):
            yield f"counts {dag.jobs.get(name, 0)} {name} jobs, and its nodes have {jobs}"
    queued = nodes.filter(state__in=(S.SUBMITTING, S.QUEUED)).exclude(category="")
    in_use = Counter(queued.values_list("category", flat=True))
    for category, throttle in dag.throttles.items():
        if not in_use[category] == throttle["queued"] <= throttle["limit"]:
            yield f"has {in_use[category]} nodes of the category {category} queued, and counts {throttle}"


def _controller(dag: Dag) -> Iterator[str]:
    controller = Job.objects.filter(id=job_key(dag.controller_id or 0, 0)).first()
    if controller is None:
        yield from [] if dag.ended_at else ["has no controller"]  # that of one that ended may be pruned
        return
    if dag.ended_at and controller.in_queue:
        yield "has ended, and its controller is still in the queue"
    if not attributes_of(dag).items() <= controller.attributes.items():
        yield "disagrees with its controller's attributes"


def _order(dag: Dag) -> Iterator[str]:
    """No node is under way before its parents are done, and none waits once they are."""
    if dag.phase != Dag.Phase.RUNNING:
        return
    undone = Counter[int]()
    for node in (
        Node.objects.filter(dag=dag).order_by("id").only("name", "kind", "state", "children").iterator()
    ):
        if node.state != S.DONE:
            undone.update(node.children)
        if node.state in UNDER_WAY and undone[node.number]:
            yield f"began the node {node.name} before its parents were done"
        if node.state == S.WAITING and not undone[node.number] and node.kind != Kind.FINAL:
            yield f"left the node {node.name} waiting for nothing"
