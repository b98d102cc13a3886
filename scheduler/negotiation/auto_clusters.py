"""Sorts waiting jobs into auto-clusters, so that a cycle's cost grows with those and not with the jobs.

Jobs share an auto-cluster if they agree in every attribute that matching can read. The *significant*
attributes are those that the machines and the negotiator refer to. A job's own expressions may add others.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterable
from typing import Any

from caraway.language import classads
from caraway.language.values import Ad
from scheduler import db
from scheduler.accounts.charges import asked_by
from scheduler.db import create
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import FROM_COLUMNS, JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import AutoCluster, Cluster, Job, PoolState, Run
from scheduler.models.submissions import UNMATCHED, Universe

CHUNK = 2000
_ALWAYS_SIGNIFICANT = frozenset(
    {"requirements", "rank", "concurrencylimits", "jobuniverse", "owner", "accountinggroup"}
    | {"acctgroupuser", "maxjobretirementtime", "jobmaxvacatetime", "requiregpus", "failedonmachines"}
    | {"interactivejob"}
)


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _roots(significant: Iterable[str], *ads: Iterable[str]) -> set[str]:
    """The attributes that matching reads directly. It also reads all that they refer to."""
    return {
        *_ALWAYS_SIGNIFICANT,
        *significant,
        *(name for ad in ads for name in ad if name.startswith("request")),
    }


def matching_part(ad: Ad, significant: Iterable[str]) -> Ad:
    """The part of a job's ad that its auto-cluster would have. The ad is keyed by lower-case name."""
    return classads.closure(_roots(significant, ad), ad)


class AutoClusterIndex:
    """Finds the auto-clusters of many jobs. Most of a cluster's jobs cost one look-up in a dictionary."""

    def __init__(self) -> None:
        self.significant: list[str] = PoolState.load().significant
        self._reachable_by_cluster: dict[int, tuple[frozenset[str], list[str]]] = {}
        self._by_values: dict[tuple[Any, ...], AutoCluster] = {}
        self._by_digest: dict[str, AutoCluster] = {}

    def _reachable(self, cluster: Cluster) -> tuple[frozenset[str], list[str]]:
        """The attributes that matching can read of the cluster's ad, and those that are job columns."""
        if cluster.id not in self._reachable_by_cluster:
            roots = _roots(self.significant, cluster.lowered_ad)
            texts = classads.closure(roots, cluster.lowered_ad).values()
            names = frozenset(roots.union(*map(classads.own_references, texts)))
            self._reachable_by_cluster[cluster.id] = names, [name for name in names if name in FROM_COLUMNS]
        return self._reachable_by_cluster[cluster.id]

    def reads_any(self, names: set[str], cluster: Cluster) -> bool:
        """Whether the cluster's jobs could fall into different auto-clusters by these attributes."""
        reachable, _ = self._reachable(cluster)
        return any(name in reachable or name.startswith("request") for name in names)

    def auto_cluster_of(self, job: Job) -> AutoCluster:
        """The job's auto-cluster, which has an id only after `save`."""
        names, derived = self._reachable(job.cluster)
        own = [
            (name, text)
            for name, text in job.attributes.items()
            if (lowered := name.lower()) in names or lowered.startswith("request")
        ]
        if any(classads.own_references(text) for _, text in own):  # they may refer beyond `names`
            return self._compute(job)
        key = (job.cluster_id, *own, *[FROM_COLUMNS[name].of(job) for name in derived])
        if key not in self._by_values:
            self._by_values[key] = self._compute(job)
        return self._by_values[key]

    def _compute(self, job: Job) -> AutoCluster:
        cluster = job.cluster
        job_ad = JobAd(job)
        roots = _roots(self.significant, cluster.lowered_ad, map(str.lower, job.attributes))
        ad = classads.closure(roots, job_ad)
        local_to = cluster.access_point_id if cluster.universe == Universe.LOCAL else None
        asked = asked_by(job_ad)
        digest = _digest([job.owner_id, local_to, self.significant, ad, asked])
        if digest not in self._by_digest:
            self._by_digest[digest] = AutoCluster(
                digest=digest,
                owner_id=job.owner_id,
                group=asked.group,
                user=asked.user,
                local_to_id=local_to,
                ad=ad,
            )
        return self._by_digest[digest]

    def save(self) -> bool:
        """Give the new auto-clusters ids. Call it in a writer's transaction.

        False if the significant attributes have changed meanwhile, so that these are not to be used.
        """
        new = {
            digest: auto_cluster
            for digest, auto_cluster in self._by_digest.items()
            if auto_cluster.id is None
        }
        if new:
            for digest, stored_id in AutoCluster.objects.filter(digest__in=new).values_list("digest", "id"):
                new.pop(digest).id = stored_id
        create(list(new.values()))
        return bool(PoolState.load().significant == self.significant)

    def forget(self) -> None:
        """Clear the caches between chunks, so that memory does not grow with the number of jobs."""
        self._reachable_by_cluster.clear()
        self._by_values.clear()
        self._by_digest.clear()


def set_significant(names: Iterable[str]) -> None:
    """Add to the significant attributes. If any is new, every job needs its auto-cluster found again."""
    wanted = set(names) - _ALWAYS_SIGNIFICANT - {"currenttime"}
    if wanted <= set(PoolState.load().significant):
        return
    with db.writing():
        state = PoolState.load()
        state.significant = sorted(wanted.union(state.significant))
        state.save(update_fields=["significant"])
        Job.objects.filter(auto_cluster__isnull=False).update(auto_cluster=None)
        AutoCluster.objects.filter(handover_until__gt=0).update(handover_until=0)
        lifecycle.recall_prefetched(Run.objects.all())


def assign_auto_clusters(seconds: float = 0.5) -> bool:
    """Give an auto-cluster to each idle job that is due and has none. True if time ran out first."""
    deadline = time.monotonic() + seconds
    while True:
        now = time.time()
        due = (
            Job.objects.unclustered()
            .filter(due_at__lte=now)
            .exclude(deadline__lt=now)
            .order_by("due_at", "id")
        )
        jobs = with_clusters(due.exclude(cluster__universe__in=UNMATCHED)[:CHUNK])
        if not jobs:
            return False
        index = AutoClusterIndex()
        auto_clusters = {job.id: index.auto_cluster_of(job) for job in jobs}
        versions_read = {job.id: job.version for job in jobs}
        with db.writing():
            if index.save():
                versions = Job.objects.filter(id__in=auto_clusters).values_list("id", "version")
                unchanged = [job_id for job_id, version in versions if version == versions_read[job_id]]
                changes = {job_id: {"auto_cluster_id": auto_clusters[job_id].id} for job_id in unchanged}
                db.update(Job, changes)
        if len(jobs) < CHUNK:
            return False
        if time.monotonic() > deadline:
            return True
