"""Where the jobs, machines and shares that a user sees come from: this pool, or an attached one.

Choose a `Source` with one of these functions, and then ask it. Nothing else needs to tell the two apart.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from django.utils.functional import SimpleLazyObject

from scheduler.models import AttachedPool, Job, Submission
from scheduler.models.attached import ALL_POOLS, is_own_pool
from scheduler.remote.attached import health
from scheduler.remote.sources.attached import AttachedSource
from scheduler.remote.sources.base import Cores, Source
from scheduler.remote.sources.own import OwnSource

__all__ = ["OWN", "Cores", "Source", "named", "of_job", "of_submission", "up_to_date"]

OWN: Source = OwnSource()


def named(name: str) -> Source:
    """The source that a `pool` parameter names, or NotFound.

    Only lists of jobs and submissions can show `all`, so here it means this pool.
    """
    if is_own_pool(name) or name == ALL_POOLS:
        return OWN
    return AttachedSource(AttachedPool.named(name))


def of_job(job: Job) -> Source:
    if not job.is_mirrored:
        return OWN
    return _read_on_first_use(lambda: AttachedPool.objects.get(submissions=job.submission_id))


def of_submission(submission: Submission) -> Source:
    if submission.pool_id is None:
        return OWN
    return _read_on_first_use(lambda: submission.pool)


def up_to_date() -> list[Source]:
    """This pool, and each mirrored pool whose collector and schedds all answer."""
    names = [name for name in health.mirrored_names() if not health.stale(name)]
    return [OWN, *map(AttachedSource, AttachedPool.objects.filter(name__in=names).only("id"))]


def _read_on_first_use(read_pool: Callable[[], AttachedPool | None]) -> Source:
    """Many callers ask only what the source can do, which takes no query."""
    return AttachedSource(cast(AttachedPool, SimpleLazyObject(read_pool)))
