"""The Ledger's hook: as jobs change, it marks the DAGs and nodes that wait for them."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler import signals
from scheduler.database import chunks
from scheduler.models import Cluster, Dag, Node
from scheduler.models.submissions import Universe


def note_changes(clusters: Iterable[Cluster]) -> None:
    """It costs nothing for jobs that belong to no DAG."""
    nodes, controllers = list[int](), list[int]()
    for cluster in clusters:
        if "DAGNodeName" in cluster.ad:
            nodes.append(cluster.id)
        if cluster.universe == Universe.SCHEDULER:
            controllers.append(cluster.id)
    for chunk in chunks(nodes, 5000):
        Node.objects.filter(awaited__in=chunk).update(stale=True)
    for chunk in chunks(controllers, 5000):
        Dag.objects.filter(controller__in=chunk, ended_at=None).update(due_at=0)
    if nodes or controllers:
        signals.wake(signals.ADVANCE_DAGS)
