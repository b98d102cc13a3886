"""Retrying the nodes of a running DAG whose jobs are held after failing. A DAG would wait for them for ever.

A node is submitted afresh, so that a change to its submit file counts. If some of its jobs have not failed,
their work is kept, and the held ones are released.
"""

from __future__ import annotations

from collections import defaultdict

from scheduler import db, signals
from scheduler.dags import node_events
from scheduler.dags.updates import DagUpdate, load_dag
from scheduler.jobs import lifecycle, reasons
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Dag, Job, Node, Submission, User
from scheduler.models.jobs import JobQuerySet
from scheduler.submit import reruns

_BATCH = 1000  # jobs in one transaction


def jobs_of(dag: Dag) -> JobQuerySet:
    """The jobs of a top-level DAG, and of its sub-DAGs, that a retry would run again while it runs."""
    if dag.submission is None or dag.phase not in (Dag.Phase.RUNNING, Dag.Phase.FINAL):
        return Job.objects.none()
    return reruns.held_after_failing(dag.submission)


def retry(by: User, submission: Submission, changed: str = "") -> None:
    """`changed` says which files were changed for it."""
    held = reruns.held_after_failing(submission)
    what = f"Its node was retried. {changed}" if changed else "Its node was retried"
    reason = f"{what} {reasons.signature(by.username)}"
    for keys in db.chunks(sorted(held.values_list("id", flat=True)), _BATCH):
        with open_ledger(by.username) as ledger:
            by_cluster = defaultdict(list)
            for job in ledger.load(held.filter(id__in=keys)):
                by_cluster[job.cluster].append(job)
            emptied = []
            for cluster, jobs in by_cluster.items():
                has_only_failed = len(jobs) == cluster.size
                for job in jobs:
                    if has_only_failed:
                        lifecycle.remove(ledger, job, reason)
                    else:
                        lifecycle.release(ledger, job, reason)
                if has_only_failed:
                    emptied.append(cluster.id)
            _submit_afresh(ledger, emptied)


def _submit_afresh(ledger: Ledger, clusters: list[int]) -> None:
    """Have the nodes that wait for these clusters, whose jobs have been removed, submit others."""
    ledger.flush()
    by_dag = defaultdict(list)
    for node in Node.objects.filter(awaited__in=clusters):
        by_dag[node.dag_id].append(node)
    for dag_id, nodes in by_dag.items():
        update = DagUpdate(ledger, load_dag(dag_id))
        if update.dag.phase == Dag.Phase.STOPPING:
            continue
        for node in nodes:
            node_events.repeat_part(update, node)
        update.flush()
    ledger.wake(signals.ADVANCE_DAGS)
