"""Queries that run for each submit, or every few seconds whatever the pool does.

Needed by submit to start and idle CPU in `benchmarks.race`.
"""

from __future__ import annotations

from django.db.models import F, QuerySet, Subquery, Sum

from scheduler.db.compiler import CompiledExists, CompiledQuery
from scheduler.models import Event, PoolState, Setting, SiteRule, Submission


@CompiledQuery
def all_settings() -> QuerySet[Setting, tuple[str, str]]:
    return Setting.objects.order_by("id").values_list("name", "value")


@CompiledQuery
def submit_rules() -> QuerySet[SiteRule]:
    return SiteRule.objects.filter(kind=SiteRule.Kind.SUBMIT)


@CompiledQuery
def unfinished_job_count(owner_id: int) -> QuerySet[Submission, tuple[int, int]]:
    """The owner's id and their count of jobs in this pool, or no row if they have none."""
    own = Submission.objects.unfinished().filter(owner=owner_id, pool=None)
    return own.values_list("owner").annotate(left=Sum(F("idle") + F("running") + F("suspended") + F("held")))


@CompiledExists
def any_unfinished_submission() -> QuerySet[Submission]:
    return Submission.objects.unfinished()


@CompiledQuery
def identity_and_last_event() -> QuerySet[PoolState, tuple[str, int | None]]:
    last_event_id = Subquery(Event.objects.order_by("-id").values("id")[:1])
    return PoolState.objects.values_list("identity", last_event_id)
