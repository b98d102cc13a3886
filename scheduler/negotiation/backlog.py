"""The idle jobs of each submitter, including those that no negotiation cycle sees yet."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from django.db.models import Count, Max

from caraway.language import classads
from caraway.language.submitters import GroupNames, SubmitterName
from scheduler import db
from scheduler.accounts.charges import asked_by, charged_for
from scheduler.models import AttachedPool, AutoCluster, Cluster, Job, Submission
from scheduler.models.submissions import Universe


class Backlog(NamedTuple):
    """Idle jobs of one submitter that each ask for the same."""

    submitter: SubmitterName
    jobs: int
    cores_each: float
    """Of this pool's slots, so 0 for local and grid jobs."""
    auto_cluster_id: int | None = None


def of_own_pool(groups: GroupNames) -> list[Backlog]:
    """A job's auto-cluster says whose it is and what it asks for.

    Deferred, throttled and prefetched jobs have none, so their submission's latest cluster stands for them.
    """
    with db.one_moment():
        rest = _idle_by_submission(None)
        if not rest:
            return []
        waiting = Job.objects.waiting().order_by().values_list("auto_cluster", "cluster")
        rows = list(waiting.annotate(Count("id")))
    clusters = Cluster.objects.filter(id__in=db.listed({cluster_id for _, cluster_id, _ in rows}))
    submission_ids = dict(clusters.values_list("id", "submission"))
    by_auto_cluster = Counter[int]()
    for auto_cluster_id, cluster_id, jobs in rows:
        by_auto_cluster[auto_cluster_id] += jobs
        rest[submission_ids[cluster_id]] -= jobs

    found = []
    for row in AutoCluster.objects.filter(id__in=db.listed(by_auto_cluster)).select_related("owner"):
        cores = 0 if row.local_to_id else _cores(row.ad)
        submitter = charged_for(row.asked, row.owner, groups)
        found.append(Backlog(submitter, by_auto_cluster[row.id], cores, row.id))
    for cluster in _latest_clusters(+rest):
        submitter = charged_for(asked_by(cluster.lowered_ad), cluster.owner, groups)
        cores = _cores(cluster.lowered_ad) if cluster.universe == Universe.VANILLA else 0
        found.append(Backlog(submitter, rest[cluster.submission_id], cores))
    return found


def of_attached_pool(pool: AttachedPool) -> list[Backlog]:
    """Each submitter is named as the jobs name it, since that pool decides who is charged."""
    idle = _idle_by_submission(pool)
    return [
        Backlog(asked_by(cluster.lowered_ad), idle[cluster.submission_id], cores_each=0)
        for cluster in _latest_clusters(idle)
    ]


def _idle_by_submission(pool: AttachedPool | None) -> Counter[int]:
    submissions = Submission.objects.unfinished().filter(pool=pool, idle__gt=0)
    return Counter(dict(submissions.values_list("id", "idle")))


def _latest_clusters(submission_ids: Counter[int]) -> list[Cluster]:
    """One cluster to stand for each submission's jobs, which may be too many to read."""
    if not submission_ids:
        return []
    clusters = Cluster.objects.filter(submission__in=db.listed(submission_ids), published=True)
    latest = clusters.exclude(universe=Universe.SCHEDULER).values("submission").annotate(last=Max("id"))
    return list(Cluster.objects.filter(id__in=latest.values("last")).select_related("owner").defer("source"))


def _cores(ad: Mapping[str, str]) -> float:
    """A request that depends on the machine counts as one core."""
    cores = classads.attribute("RequestCpus", ad)
    return cores if isinstance(cores, int | float) and 0 < cores < math.inf else 1
