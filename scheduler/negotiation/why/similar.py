"""The jobs of a job's submission that match just as it does, and so need the same fix."""

from __future__ import annotations

from django.db.models import Q, QuerySet

from scheduler import db
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Cluster, Job, State
from scheduler.models.jobs import in_cluster, job_key
from scheduler.negotiation.auto_clusters import CHUNK, AutoClusterIndex

MOST_COUNTED = 1000  # jobs that a throttle keeps back, each of which must be read to be counted


def similar_keys(job: Job) -> list[int]:
    """The keys of the similar jobs, with the job's own, and with those that a throttle keeps back."""
    kept_back = [key for cluster in _throttled_clusters(job) for key in _kept_back(job, cluster)]
    return sorted({*_in_queue(job).values_list("id", flat=True), *kept_back})


def count_similar(job: Job) -> int | None:
    """How many `similar_keys` gives, or None if a throttle keeps back too many to count on a page."""
    clusters = _throttled_clusters(job)
    if sum(cluster.size - cluster.let_in for cluster in clusters) > MOST_COUNTED:
        return None
    return _in_queue(job).count() + sum(len(_kept_back(job, cluster)) for cluster in clusters)


def _in_queue(job: Job) -> QuerySet[Job]:
    if job.auto_cluster_id is None:
        return Job.objects.filter(id=job.id)
    return Job.objects.filter(auto_cluster=job.auto_cluster_id, cluster__submission=job.submission_id)


def _throttled_clusters(job: Job) -> list[Cluster]:
    throttled = Cluster.objects.filter(submission=job.submission_id, throttled=True, published=True)
    return list(throttled.only("size", "let_in"))


def _kept_back(job: Job, cluster: Cluster) -> list[int]:
    """Jobs that are kept back have no auto-cluster yet, so each one's is worked out."""
    index = AutoClusterIndex()
    digest = index.auto_cluster_of(job).digest
    unfinished = Job.objects.filter(in_cluster(cluster.id), left_at=None)
    keys: list[int] = []
    start = job_key(cluster.id, cluster.let_in)
    while chunk := with_clusters(db.resumed(unfinished, Q(id__gte=start)).order_by("id")[:CHUNK]):
        idle = (other for other in chunk if other.state == State.IDLE)
        keys += [other.id for other in idle if index.auto_cluster_of(other).digest == digest]
        start = chunk[-1].id + 1
        index.forget()
    return keys
