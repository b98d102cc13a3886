"""Many jobs' causes at once, counted from the refusals stored with their auto-clusters."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass

from django.db.models import Case, Count, Min, Q, Value, When

from scheduler import db
from scheduler.accounts import access
from scheduler.db import by_id
from scheduler.jobs.ledger import with_clusters
from scheduler.models import AutoCluster, Cluster, Job, State, Submission, User
from scheduler.models.jobs import job_label
from scheduler.models.runs import HAS_PREFETCHED_RUN
from scheduler.models.submissions import Universe
from scheduler.negotiation.planner.plan import HOPELESS, Cause
from scheduler.negotiation.why.explanations import Explainer
from scheduler.negotiation.why.words import TITLES

MOST_STUCK = 5


@dataclass(frozen=True)
class Waiting:
    cause: Cause
    count: int
    job_label: str
    """The first of them, which the sentence is about."""
    sentence: str
    """For one who may not read the job, just the title."""

    @property
    def title(self) -> str:
        return TITLES[self.cause]

    @property
    def hopeless(self) -> bool:
        return self.cause in HOPELESS


@dataclass(frozen=True)
class Stuck:
    submission: Submission
    count: int
    job_label: str
    sentence: str


def _sentences(by: User, causes: dict[int, Cause]) -> dict[int, str]:
    """For each job's key. One that no longer waits gets the title of the cause that it had."""
    explainer = Explainer(by)
    idle = [job for job in with_clusters(by_id(Job, causes).values()) if job.state == State.IDLE]
    auto_clusters = by_id(AutoCluster, {job.auto_cluster_id for job in idle if job.auto_cluster_id})
    owners = by_id(User, {job.owner_id for job in idle})
    for job in idle:
        job.auto_cluster, job.owner = auto_clusters.get(job.auto_cluster_id or 0), owners[job.owner_id]
    return _titles(causes) | {job.id: explainer.sentence(job) for job in idle}


def _titles(causes: dict[int, Cause]) -> dict[int, str]:
    return {key: f"{TITLES[cause]}." for key, cause in causes.items()}


def summarise(by: User, submission: Submission) -> list[Waiting]:
    """Its idle jobs by cause: those that can never run first, then the most common."""
    if not submission.idle:
        return []
    clusters = submission.clusters.filter(published=True).exclude(universe=Universe.SCHEDULER).values("id")
    own = AutoCluster.objects.filter(owner=submission.owner_id)  # so that no other user's jobs are read
    clustered = Job.objects.filter(
        auto_cluster__isnull=False, auto_cluster__in=own, cluster__in=clusters
    ).values_list("auto_cluster")
    rows = {
        auto_cluster: (count, first)
        for auto_cluster, count, first in clustered.annotate(Count("id"), Min("id"))
    }
    found: defaultdict[Cause, list[tuple[int, int]]] = defaultdict(list)
    for chunk in db.chunks(rows, 5000):
        for auto_cluster, cause in AutoCluster.objects.filter(id__in=chunk).values_list(
            "id", "refusal__cause"
        ):
            found[Cause(cause or Cause.PENDING)].append(rows[auto_cluster])
    if sum(count for count, _ in rows.values()) < submission.idle:
        unready = Case(
            When(in_queue=False, then=Value(Cause.THROTTLED.value)),
            When(cluster__universe=Universe.GRID, then=Value(Cause.ELSEWHERE.value)),
            When(HAS_PREFETCHED_RUN, then=Value(Cause.PREFETCHED.value)),
            When(Q(run__isnull=False), then=Value(Cause.STOPPING.value)),
            When(due_at__gt=time.time(), then=Value(Cause.DEFERRED.value)),
            default=Value(Cause.PENDING.value),
        )
        others = submission.jobs.filter(state=State.IDLE, auto_cluster=None, cluster__in=clusters)
        for cause, count, first in others.values_list(unready).annotate(Count("id"), Min("id")):
            found[Cause(cause)].append((count, first))

    causes = {min(first for _, first in parts): cause for cause, parts in found.items()}
    sentences = _sentences(by, causes) if access.controls(by, submission.owner_id) else _titles(causes)
    summary = [
        Waiting(cause, sum(count for count, _ in found[cause]), job_label(key), sentences[key])
        for key, cause in causes.items()
    ]
    return sorted(summary, key=lambda it: (not it.hopeless, -it.count))


def hopeless(by: User) -> list[Stuck]:
    """The newest of the user's submissions (an operator's: anyone's) with jobs that can never run."""
    waiting = Job.objects.filter(auto_cluster__isnull=False)
    auto_clusters = AutoCluster.objects.filter(access.controlled_by(by), refusal__cause__in=sorted(HOPELESS))
    by_cluster = (
        waiting.filter(auto_cluster__in=auto_clusters)
        .values_list("cluster")
        .annotate(jobs=Count("*"), first=Min("id"))
    )
    if not (rows := list(by_cluster.order_by("-cluster")[:1000])):
        return []
    published = Cluster.objects.filter(id__in=db.listed(row[0] for row in rows), published=True)
    owning = dict(published.values_list("id", "submission"))
    found: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for cluster, count, first in rows:
        if cluster in owning:
            found[owning[cluster]].append((count, first))
    newest = reversed(by_id(Submission, sorted(found)[-MOST_STUCK:]).values())
    examples = {min(first for _, first in found[submission.id]): submission for submission in newest}
    sentences = _sentences(by, dict.fromkeys(examples, Cause.REQUIREMENTS))
    return [
        Stuck(submission, sum(count for count, _ in found[submission.id]), job_label(key), sentences[key])
        for key, submission in examples.items()
    ]
