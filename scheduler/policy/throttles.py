"""max_materialize and max_idle: a cluster's jobs enter the queue a few at a time, in order."""

from __future__ import annotations

from collections.abc import Mapping

from django.db.models import Count, Q

from caraway.language import classads
from scheduler import db, signals
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.jobs.policy_attributes import THROTTLES
from scheduler.models import Cluster, Job, State
from scheduler.models.jobs import in_cluster, job_key

_AT_ONCE = 2000  # jobs admitted in one transaction


def applies_to(ad: Mapping[str, str]) -> bool:
    return any(name in ad for name in THROTTLES)


def _room(cluster: Cluster) -> int:
    """How many more of the cluster's jobs may enter the queue now."""
    waiting = Count("id", filter=Q(state__in=[State.IDLE, State.HELD]))
    jobs = Job.objects.filter(in_cluster(cluster.id), in_queue=True)
    if cluster.spooled:  # its completed jobs stay until their outputs are fetched, which may be at the end
        jobs = jobs.exclude(state=State.COMPLETED)
    counts = jobs.aggregate(all=Count("id"), waiting=waiting)
    room = _AT_ONCE
    for name, count in zip(THROTTLES, (counts["all"], counts["waiting"]), strict=True):
        limit = classads.attribute(name, cluster.lowered_ad)
        if isinstance(limit, int):
            room = min(room, max(limit, 1) - count)
    return room


def admit(ledger: Ledger, cluster: Cluster) -> None:
    """Put as many of the cluster's jobs in the queue as its limits allow, skipping any that were removed."""
    room = _room(cluster)
    if room <= 0:
        return
    unfinished = Job.objects.filter(in_cluster(cluster.id), left_at=None)
    rest = db.resumed(unfinished, Q(id__gte=job_key(cluster.id, cluster.let_in)))
    jobs = ledger.load(rest.order_by("id")[: room + 1])  # the extra one shows whether any are left
    for job in jobs[:room]:
        lifecycle.admit_throttled(ledger, job)
    cluster.throttled = len(jobs) > room
    cluster.let_in = jobs[-1].proc if cluster.throttled else cluster.size
    cluster.save(update_fields=["throttled", "let_in"])
    ledger.wake(signals.NEGOTIATE)


def admit_all() -> None:
    for cluster in Cluster.objects.filter(throttled=True, published=True).defer("source"):
        if _room(cluster) > 0:
            with open_ledger("policy") as ledger:
                cluster.refresh_from_db(fields=["let_in"])
                admit(ledger, cluster)
