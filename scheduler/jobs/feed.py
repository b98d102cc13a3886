"""The events after a cursor. Their ids commit in order, so a reader misses none and sees none twice."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from django.db.models import F, Max, Min, Q, QuerySet

from caraway.errors import BadInput
from scheduler.accounts import access
from scheduler.models import Event, Job, PoolState, Submission, User
from scheduler.models.jobs import State, job_label

WINDOW = 100_000  # ids that one read looks through, however few of them are the reader's


@dataclass(frozen=True)
class Stretch:
    events: list[dict[str, Any]]
    cursor: int
    """Past the events given, and past those that were not the reader's."""
    more: bool


def latest() -> int:
    kept = Event.objects.aggregate(last=Max("id"))["last"] or 0
    return max([kept, *PoolState.objects.values_list("last_pruned_event", flat=True)])


def read(user: User, cursor: int | None, limit: int, submission: Submission | None = None) -> Stretch:
    """Events of the jobs that the user controls. With no cursor, from the first that is kept."""
    head, events = latest(), Event.objects.all()
    if submission is not None:
        access.require_control(user, submission)
        events = events.filter(cluster__submission=submission)
    if cursor is None:
        firsts = events if submission is None else events.filter(job=None)
        cursor = (firsts.aggregate(first=Min("id"))["first"] or head + 1) - 1
    if cursor > head:
        raise BadInput("The cursor is past the latest event, so this pool did not give it out.")
    # Pruning and restoring leave wide gaps
    following = Event.objects.filter(id__gt=cursor).aggregate(first=Min("id"))["first"] or head
    end = min(head, following - 1 + WINDOW)
    events = events.filter(access.controlled_by(user, "cluster__owner"), id__gt=cursor, id__lte=end)
    found = _described(events, limit)
    if len(found) == limit:
        end = found[-1]["id"]
    return Stretch(found, end, end < head)


def of_job(job: Job, cursor: int, limit: int) -> list[dict[str, Any]]:
    """Its own events, and the one that submitted it with others of its cluster."""
    shared = Event.objects.filter(job=None, cluster_id=job.cluster_id).values_list("id", "data")
    submitted = [key for key, data in shared if data["first"] <= job.proc < data["first"] + data["count"]]
    return _described(Event.objects.filter(Q(job=job) | Q(id__in=submitted), id__gt=cursor), limit)


def _described(events: QuerySet[Event], limit: int) -> list[dict[str, Any]]:
    """The earliest of these events, as plain data."""
    plain = ("id", "at", "kind", "job", "cluster", "state", "actor", "reason", "data")
    rows = events.order_by("id").values(*plain, submission=F("cluster__submission"))[:limit]
    return [
        {**row, "job": row["job"] and job_label(row["job"]), "state": State(row["state"]).word}
        for row in rows
    ]
