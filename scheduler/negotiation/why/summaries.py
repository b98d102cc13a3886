"""Why many jobs wait, counted from the refusals stored with their auto-clusters."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Count, Min, Q, QuerySet, Value, When

from scheduler import db
from scheduler.accounts import access
from scheduler.db import by_id
from scheduler.jobs import counts
from scheduler.jobs.ledger import with_clusters
from scheduler.models import AutoCluster, Cluster, Job, Submission, User
from scheduler.models.jobs import job_label
from scheduler.models.runs import HAS_PREFETCHED_RUN
from scheduler.models.submissions import Universe
from scheduler.negotiation.planner.plan import HOPELESS, Cause
from scheduler.negotiation.why.explanations import Explainer
from scheduler.negotiation.why.words import TITLES, HasCause


@dataclass(frozen=True)
class Waiting(HasCause):
    """The jobs of a submission that wait for one cause."""

    count: int
    job_label: str
    """The first of them, which the sentence is about."""
    sentence: str
    """Only the cause's title, for a user who may not read the job."""


@dataclass(frozen=True)
class Stuck:
    """A submission's jobs that can never run, with the first of them as an example."""

    submission: Submission
    count: int
    job_label: str
    sentence: str


@dataclass
class _Tally:
    count: int = 0
    first_job: int = sys.maxsize

    def add(self, count: int, first_job: int) -> None:
        self.count += count
        self.first_job = min(self.first_job, first_job)


def _sentences(by: User, causes: dict[int, Cause]) -> dict[int, str]:
    """By job id. A job that has stopped waiting gets the title of the cause that it had."""
    explainer = Explainer(by)
    idle = [job for job in with_clusters(by_id(Job, causes).values()) if counts.state_of(job) == "idle"]
    auto_clusters = by_id(AutoCluster, {job.auto_cluster_id for job in idle if job.auto_cluster_id})
    owners = by_id(User, {job.owner_id for job in idle})
    for job in idle:
        job.auto_cluster = auto_clusters.get(job.auto_cluster_id or 0)
        job.owner = owners[job.owner_id]
    return _titles(causes) | {job.id: explainer.sentence(job) for job in idle}


def _titles(causes: dict[int, Cause]) -> dict[int, str]:
    return {job_id: f"{TITLES[cause]}." for job_id, cause in causes.items()}


def summarise(by: User, submission: Submission) -> list[Waiting]:
    """The submission's idle jobs by cause: those that can never run first, then the most common."""
    if not submission.idle:
        return []
    clusters = submission.clusters.filter(published=True).exclude(universe=Universe.SCHEDULER).values("id")
    tallies: defaultdict[Cause, _Tally] = defaultdict(_Tally)
    for cause, count, first_job in _refused(submission, clusters):
        tallies[cause].add(count, first_job)
    if sum(tally.count for tally in tallies.values()) < submission.idle:
        for cause, count, first_job in _not_negotiated(submission, clusters):
            tallies[cause].add(count, first_job)

    causes = {tally.first_job: cause for cause, tally in tallies.items()}
    sentences = _sentences(by, causes) if access.controls(by, submission.owner_id) else _titles(causes)
    summary = [
        Waiting(cause, tally.count, job_label(tally.first_job), sentences[tally.first_job])
        for cause, tally in tallies.items()
    ]
    return sorted(summary, key=lambda it: (not it.hopeless, -it.count))


def _refused(submission: Submission, clusters: QuerySet[Any, Any]) -> Iterator[tuple[Cause, int, int]]:
    """For each auto-cluster of these clusters' jobs: its cause, how many of them it has, and the first."""
    own = AutoCluster.objects.filter(owner=submission.owner_id)  # so that no other user's jobs are read
    jobs = Job.objects.filter(auto_cluster__isnull=False, auto_cluster__in=own, cluster__in=clusters)
    rows = jobs.values_list("auto_cluster").annotate(Count("id"), Min("id"))
    tallies = {auto_cluster_id: (count, first_job) for auto_cluster_id, count, first_job in rows}
    for chunk in db.chunks(tallies, 5000):
        causes = AutoCluster.objects.filter(id__in=chunk).values_list("id", "refusal__cause")
        for auto_cluster_id, cause in causes:
            count, first_job = tallies[auto_cluster_id]
            yield Cause(cause or Cause.PENDING), count, first_job


def _not_negotiated(submission: Submission, clusters: QuerySet[Any, Any]) -> Iterator[tuple[Cause, int, int]]:
    """The same for the idle jobs that have no auto-cluster, by cause."""
    cause_of_job = Case(
        When(in_queue=False, then=Value(Cause.THROTTLED.value)),
        When(cluster__universe=Universe.GRID, then=Value(Cause.ELSEWHERE.value)),
        When(counts.WAITS_IN_SLOT, then=Value(Cause.DEFERRED.value)),
        When(HAS_PREFETCHED_RUN, then=Value(Cause.PREFETCHED.value)),
        When(Q(run__isnull=False), then=Value(Cause.STOPPING.value)),
        When(due_at__gt=time.time(), then=Value(Cause.DEFERRED.value)),
        default=Value(Cause.PENDING.value),
    )
    jobs = counts.with_word(submission.jobs.filter(auto_cluster=None, cluster__in=clusters), "idle")
    for cause, count, first_job in jobs.values_list(cause_of_job).annotate(Count("id"), Min("id")):
        yield Cause(cause), count, first_job


def stuck_submissions(by: User, choose: Callable[[list[int]], list[int]] = list) -> list[Stuck]:
    """The user's submissions with jobs that can never run, newest first. An operator gets anyone's.

    Each is analysed against the machines, so `choose` may pick some of their ids.
    """
    hopeless = AutoCluster.objects.filter(access.controlled_by(by), refusal__cause__in=sorted(HOPELESS))
    jobs = Job.objects.filter(auto_cluster__isnull=False).filter(auto_cluster__in=hopeless)
    rows = list(jobs.values_list("cluster").annotate(jobs=Count("*"), first=Min("id")))
    if not rows:
        return []
    published = Cluster.objects.filter(id__in=db.listed(row[0] for row in rows), published=True)
    submission_ids = dict(published.values_list("id", "submission"))
    tallies: defaultdict[int, _Tally] = defaultdict(_Tally)
    for cluster_id, count, first_job in rows:
        if cluster_id in submission_ids:
            tallies[submission_ids[cluster_id]].add(count, first_job)
    chosen = by_id(Submission, choose(sorted(tallies, reverse=True))).values()
    newest = sorted(chosen, key=lambda submission: -submission.id)
    examples = {tallies[submission.id].first_job: submission for submission in newest}
    sentences = _sentences(by, dict.fromkeys(examples, Cause.REQUIREMENTS))
    return [
        Stuck(submission, tallies[submission.id].count, job_label(job_id), sentences[job_id])
        for job_id, submission in examples.items()
    ]
