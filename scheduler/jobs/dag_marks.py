"""Marks the DAGs and nodes whose jobs have changed, in the same transaction, for the DAG engine to find."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler import db, signals
from scheduler.models import Cluster, Dag, Node
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD
from scheduler.models.submissions import Universe


def note_changes(clusters: Iterable[Cluster]) -> None:
    """Mark whatever waits for these clusters. There is no query unless one of them belongs to a DAG."""
    nodes: list[int] = []
    controllers: list[int] = []
    for cluster in clusters:
        if cluster.id >= CLUSTERS_PER_SCHEDD:  # mirrored, so its DAG is run by the attached pool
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
