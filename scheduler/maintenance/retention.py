"""Pruning the jobs of submissions that ended long ago. The submissions, their totals and usage stay."""

from __future__ import annotations

import time
from collections import Counter, defaultdict

from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet

from scheduler import clock_steps, db, signals
from scheduler.accounts import usage
from scheduler.config import knobs
from scheduler.dags import storage
from scheduler.maintenance import timings
from scheduler.models import Event, Job, PoolState, Run, State, Submission
from scheduler.models.jobs import in_cluster
from scheduler.models.submissions import Universe
from scheduler.submit import environments

BATCH_SIZE = 250  # jobs in one transaction
TIME_SLICE_SECONDS = 20  # after this the task yields to the others in its queue
_UNLOGGED = Q(logged_by__logged_through__lt=F("id"))


def retention_seconds() -> float | None:
    """How long after a submission's end its jobs stay in history. None: for ever."""
    return knobs().days_in_seconds("HISTORY_RETENTION_DAYS")


def prune(now: float | None = None) -> int:
    """Delete expired jobs in batches for one time slice, and return how many."""
    now = now or time.time()
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    environments.erase_expired(now, deadline)
    if (seconds := retention_seconds()) is None:
        return 0
    usage.roll_up(now)
    timings.count_waits()
    expired = _expired(clock_steps.ago(max(seconds, usage.SETTLING), now))
    pruned = 0
    while time.monotonic() < deadline:
        keys = list(expired.values_list("id", flat=True)[:BATCH_SIZE])
        if not keys:
            break
        began = time.monotonic()
        with db.writing():
            pruned += _delete_jobs(list(expired.filter(id__in=keys).values_list("id", flat=True)))
        time.sleep(time.monotonic() - began)  # leave the lock to other writers for half of the time
    if pruned:
        storage.discard_pruned()
        environments.erase_leftovers()
    return pruned


def _expired(before: float) -> QuerySet[Job]:
    """The jobs that may be pruned. One stays until its events are logged and its usage is charged."""
    uncharged = Run.objects.filter(
        job=OuterRef("id"), weight__gt=0, ended_at__gt=PoolState.load().accounted_at
    )
    unlogged = Event.objects.filter(_UNLOGGED)
    return (
        Job.objects.filter(left_at__lt=before, submission__finished_at__lt=before)
        .exclude(Exists(uncharged))
        .exclude(Exists(unlogged.filter(job=OuterRef("id"))))
        .order_by("left_at", "id")
    )


def _delete_jobs(keys: list[int]) -> int:
    jobs = Job.objects.filter(id__in=keys)
    events = Event.objects.filter(job__in=keys)
    clusters = set(jobs.values_list("cluster", flat=True))
    pruned_totals: defaultdict[int, Counter[str]] = defaultdict(Counter)
    counted = jobs.exclude(cluster__universe=Universe.SCHEDULER).values_list("submission", "state", "failed")
    for submission_id, state, failed, count in counted.annotate(Count("id")).order_by():
        pruned_totals[submission_id].update({State(state).word: count, "failed": count * failed})
    for submission_id, before in Submission.objects.filter(id__in=pruned_totals).values_list("id", "pruned"):
        Submission.objects.filter(id=submission_id).update(
            pruned=Counter(before) + pruned_totals[submission_id]
        )
    last = events.aggregate(last=Max("id"))["last"] or 0
    PoolState.objects.filter(last_pruned_event__lt=last).update(last_pruned_event=last)
    db.delete(events)
    Run.objects.filter(job__in=keys).only("id").delete()
    jobs.only("id").delete()
    emptied = [cluster for cluster in clusters if not Job.objects.filter(in_cluster(cluster)).exists()]
    db.delete(Event.objects.filter(job=None, cluster__in=emptied))
    environments.empty_clusters(emptied)
    signals.announce(signals.JOBS)
    return len(keys)
