"""Queries with which each sweep learns that there is nothing to do.

Needed by idle CPU in `benchmarks.race`.
"""

from __future__ import annotations

from django.db.models import QuerySet

from scheduler.db.compiler import CompiledExists, CompiledQuery
from scheduler.models import Cluster, InteractiveRun, Job, Notification, Run, Watch


@CompiledQuery
def machines_with_lapsed_runs(now: float) -> QuerySet[Run, tuple[int, str]]:
    return Run.objects.lapsed(now).values_list("machine", "machine__name").distinct()


@CompiledExists
def any_late_job(now: float) -> QuerySet[Job]:
    return Job.objects.late(now)


@CompiledExists
def any_due_deferred_job(now: float) -> QuerySet[Job]:
    return Job.objects.unclustered().filter(due_at__lte=now, deadline__isnull=False)


@CompiledExists
def any_job_with_policy() -> QuerySet[Job]:
    return Job.objects.filter(has_policy=True, in_queue=True)


@CompiledExists
def any_interactive_run() -> QuerySet[InteractiveRun]:
    return InteractiveRun.objects.all()


@CompiledExists
def any_throttled_cluster() -> QuerySet[Cluster]:
    return Cluster.objects.filter(throttled=True)


@CompiledExists
def any_due_notification(now: float) -> QuerySet[Notification]:
    return Notification.due(now)


@CompiledExists
def any_due_watch(now: float) -> QuerySet[Watch]:
    return Watch.due(now)
