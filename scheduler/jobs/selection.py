"""Which jobs a query or an action applies to, and the query set that narrows them down."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from django.db.models import Q

from caraway.errors import BadInput, NotFound
from caraway.language import classads
from scheduler.jobs.constraint_sql import implied_by
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Cluster, Job, State, User
from scheduler.models.attached import is_own_pool
from scheduler.models.jobs import PROCS_PER_CLUSTER, JobQuerySet, in_cluster, job_key, own_jobs

MAX_IDS = 20_000
Scope = Literal["queue", "history", "all", "unfinished"]
"""`unfinished` is the queue, and the jobs that a throttle has yet to admit to it."""

_ID = re.compile(r"(\d{1,11})(?:\.(\d{1,7}))?", re.ASCII)
_STATES = {state.word: state for state in State}


@dataclass(frozen=True)
class Selection:
    """A job is selected if it has any of the ids or owners that are given, and meets every other field."""

    ids: Sequence[str] = ()
    owners: Sequence[str] = ()
    mine: bool = False
    states: Sequence[str] = ()
    submission: int | None = None
    since: float | None = None
    until: float | None = None
    constraint: str = ""
    scope: Scope = "queue"
    pool: str = ""
    """`own`, `all`, or an attached pool. By default this one, but ids or a submission may be in any."""


def parse_id(text: str) -> tuple[int, int | None]:
    """The cluster and proc of `5.0`. For `5` the proc is None."""
    if not (match := _ID.fullmatch(text)):
        raise BadInput(f"{text[:40]!r} is not a job id such as 5.0, or a cluster id such as 5.")
    cluster, proc = match.groups()
    return int(cluster), int(proc) if proc else None


def find_job(label: str) -> Job:
    """The job with that id, finished or not, whoever owns it."""
    match = _ID.fullmatch(label)
    key = job_key(int(match[1]), int(match[2])) if match and match[2] else -1
    for job in with_clusters(Job.objects.published().filter(id=key)):
        return job
    raise NotFound(f"There is no job {label[:40]}.")


def candidates(selection: Selection, user: User) -> JobQuerySet:
    """Every selected job. With a constraint there may be others too, so the caller must evaluate it."""
    jobs = _in_scope(selection.scope).filter(_ids_or_owners(selection))
    is_in_any_pool = not selection.pool and (bool(selection.ids) or selection.submission is not None)
    if not is_in_any_pool:
        jobs = jobs.in_pool(selection.pool, by_index=selection.scope != "history")
    if selection.mine:
        jobs = jobs.filter(owner=user)
    if selection.states:
        if unknown := set(selection.states) - _STATES.keys():
            raise BadInput(f"{min(unknown)[:40]!r} is not a state. The states are {', '.join(_STATES)}.")
        jobs = jobs.filter(state__in=[_STATES[word] for word in selection.states])
    if selection.submission is not None:
        jobs = jobs.filter(submission_id=selection.submission)
    if selection.since is not None:
        jobs = jobs.filter(queued_at__gte=selection.since)
    if selection.until is not None:
        jobs = jobs.filter(queued_at__lt=selection.until)
    if selection.constraint:
        classads.check(selection.constraint)
        mirrored = is_in_any_pool or not is_own_pool(selection.pool)
        jobs = jobs.filter(implied_by(selection.constraint, user, mirrored))
    return jobs


def _in_scope(scope: Scope) -> JobQuerySet:
    if scope == "history":
        return Job.objects.history()
    if scope == "all":
        return Job.objects.published()
    if scope == "unfinished" and Cluster.objects.filter(throttled=True).exists():
        return Job.objects.published().filter(left_at=None)
    return Job.objects.queue()


def _ids_or_owners(selection: Selection) -> Q:
    if len(selection.ids) + len(selection.owners) > MAX_IDS:
        raise BadInput(f"At most {MAX_IDS:,} ids and owners can be named at once. Use a constraint.")
    ids = [parse_id(text) for text in selection.ids]
    clusters = {cluster for cluster, proc in ids if proc is None}
    named = Q(id__in=[job_key(cluster, proc) for cluster, proc in ids if proc is not None]) if ids else Q()
    if len(clusters) > 100:  # SQLite limits how deep a condition may nest
        first = job_key(min(clusters), 0)
        last = job_key(max(clusters), PROCS_PER_CLUSTER - 1)
        named |= Q(id__gte=first, id__lte=last, cluster_id__in=clusters)
    else:
        for cluster in clusters:
            named |= in_cluster(cluster)
    if selection.owners:
        owned = Q(owner__in=User.objects.filter(username__in=selection.owners))
        if ids and not selection.pool:  # the ids may be in any pool, but owners are meant in this one
            owned &= own_jobs()
        named |= owned
    return named
