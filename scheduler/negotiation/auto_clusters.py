"""Sorts waiting jobs into auto-clusters, so that a negotiation cycle's cost follows auto-clusters and not jobs."""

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
from scheduler.jobs.ads import DERIVED, JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import AutoCluster, Cluster, Job, PoolState, Run
from scheduler.models.submissions import UNMATCHED, Universe

CHUNK = 2000
_ALWAYS = frozenset(
    {"requirements", "rank", "concurrencylimits", "jobuniverse", "owner", "accountinggroup"}
    | {"acctgroupuser", "maxjobretirementtime", "jobmaxvacatetime", "requiregpus", "failedonmachines"}
)


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _roots(significant: Iterable[str], *ads: Iterable[str]) -> set[str]:
    return {*_ALWAYS, *significant, *(name for ad in ads for name in ad if name.startswith("request"))}


def matching_part(ad: Ad, significant: Iterable[str]) -> Ad:
    """What would be the auto-cluster's ad, for a whole ad keyed by lower-case name."""
    return classads.closure(_roots(significant, ad), ad)


class AutoClusterIndex:
    """Finds the auto-clusters of many jobs. Most of a cluster's jobs cost one look-up in a dictionary."""

    def __init__(self) -> None:
        self.significant: list[str] = PoolState.load().significant
        self._reach: dict[int, tuple[frozenset[str], list[str]]] = {}
        self._known: dict[tuple[Any, ...], AutoCluster] = {}
        self._by_digest: dict[str, AutoCluster] = {}

    def _reached(self, cluster: Cluster) -> tuple[frozenset[str], list[str]]:
        """The names that matching can come to in the cluster's ad, and those of them that are columns."""
        if cluster.id not in self._reach:
            roots = _roots(self.significant, cluster.lowered_ad)
            texts = classads.closure(roots, cluster.lowered_ad).values()
            names = frozenset(roots.union(*map(classads.own_references, texts)))
            self._reach[cluster.id] = names, [name for name in names if name in DERIVED]
        return self._reach[cluster.id]

    def reads_any(self, names: set[str], cluster: Cluster) -> bool:
        return any(name in self._reached(cluster)[0] or name.startswith("request") for name in names)

    def auto_cluster_of(self, job: Job) -> AutoCluster:
        """The job's auto-cluster, which has an id only after `save`."""
        names, derived = self._reached(job.cluster)
        own = [
            (name, text)
            for name, text in job.attributes.items()
            if (low := name.lower()) in names or low.startswith("request")
        ]
        if any(classads.own_references(text) for _, text in own):  # these may reach further than `names`
            return self._worked_out(job)
        key = (job.cluster_id, *own, *[DERIVED[name].of(job) for name in derived])
        if key not in self._known:
            self._known[key] = self._worked_out(job)
        return self._known[key]

    def _worked_out(self, job: Job) -> AutoCluster:
        cluster, whole = job.cluster, JobAd(job)
        roots = _roots(self.significant, cluster.lowered_ad, map(str.lower, job.attributes))
        ad = classads.closure(roots, whole)
        local_to = cluster.access_point_id if cluster.universe == Universe.LOCAL else None
        asked = asked_by(whole)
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
        """Give the new auto-clusters ids. False if the machines now refer to other attributes. Needs the lock."""
        new = {
            digest: auto_cluster
            for digest, auto_cluster in self._by_digest.items()
            if auto_cluster.id is None
        }
        for digest, key in (
            AutoCluster.objects.filter(digest__in=new).values_list("digest", "id") if new else ()
        ):
            new.pop(digest).id = key
        create(list(new.values()))
        return bool(PoolState.load().significant == self.significant)

    def forget(self) -> None:
        """Between chunks, so that memory does not grow with the number of jobs."""
        self._reach, self._known, self._by_digest = {}, {}, {}


def set_significant(names: Iterable[str]) -> None:
    """Say which job attributes the machines and the negotiator refer to. A new one reshapes every job."""
    wanted = set(names) - _ALWAYS - {"currenttime"}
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
    """Shape the idle jobs that are due and have none. True if time ran out with more to do."""
    ends = time.monotonic() + seconds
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
        cluster_index = AutoClusterIndex()
        auto_clusters = {job.id: (job.version, cluster_index.auto_cluster_of(job)) for job in jobs}
        with db.writing():
            if cluster_index.save():
                versions = Job.objects.filter(id__in=auto_clusters).values_list("id", "version")
                unchanged = [key for key, version in versions if version == auto_clusters[key][0]]
                db.update(Job, {key: {"auto_cluster_id": auto_clusters[key][1].id} for key in unchanged})
        if len(jobs) < CHUNK:
            return False
        if time.monotonic() > ends:
            return True
