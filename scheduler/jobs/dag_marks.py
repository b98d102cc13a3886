"""The Ledger's hook: as jobs change, it marks the DAGs and nodes that wait for them."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler import db, signals
from scheduler.models import Cluster, Dag, Node
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD
from scheduler.models.submissions import Universe


def note_changes(clusters: Iterable[Cluster]) -> None:
    """It costs nothing for jobs that belong to no DAG."""
    nodes, controllers = list[int](), list[int]()
    for cluster in clusters:
        if cluster.id >= CLUSTERS_PER_SCHEDD:  # an attached pool's DAGMan runs it
            continue
        if "DAGNodeName" in cluster.ad:
            nodes.append(cluster.id)
        if cluster.universe == Universe.SCHEDULER:
            controllers.append(cluster.id)
    if nodes:
        Node.objects.filter(awaited__in=db.listed(nodes)).update(stale=True)
    if controllers:
        Dag.objects.filter(controller__in=db.listed(controllers), ended_at=None).update(due_at=0)
    if nodes or controllers:
        signals.wake(signals.ADVANCE_DAGS)
