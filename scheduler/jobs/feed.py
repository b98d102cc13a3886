"""The event feed. Event ids commit in order, so a reader with a cursor misses none and sees none twice."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from django.db.models import F, Max, Min, Q, QuerySet

from caraway.errors import BadInput
from scheduler.accounts import access
from scheduler.models import Event, Job, PoolState, Submission, User
from scheduler.models.jobs import State, job_label

WINDOW = 100_000  # the most ids that one read scans, however few of those events the reader may see


@dataclass(frozen=True)
class EventPage:
    events: list[dict[str, Any]]
    cursor: int
    """The last id that was scanned, which may be of an event that the reader may not see."""
    more: bool


def latest() -> int:
    """The id of the newest event, even if that has been pruned."""
    kept = Event.objects.aggregate(last=Max("id"))["last"] or 0
    return max([kept, *PoolState.objects.values_list("last_pruned_event", flat=True)])


def read(user: User, cursor: int | None, limit: int, submission: Submission | None = None) -> EventPage:
    """Events of the jobs that the user controls. With no cursor, start from the oldest that is stored."""
    newest = latest()
    events = Event.objects.all()
    if submission is not None:
        access.require_control(user, submission)
        events = events.filter(cluster__submission=submission)
    if cursor is None:
        # A submission's first event is a submit event, which has no job and so is found by an index
        candidates = events if submission is None else events.filter(job=None)
        oldest = candidates.aggregate(first=Min("id"))["first"]
        cursor = oldest - 1 if oldest else newest
    if cursor > newest:
        raise BadInput("The cursor is past the latest event, so this pool did not give it out.")
    # Start the window at the next event, since pruning and restoring leave wide gaps in the ids
    next_id = Event.objects.filter(id__gt=cursor).aggregate(first=Min("id"))["first"] or newest
    end = min(newest, next_id - 1 + WINDOW)
    events = events.filter(access.controlled_by(user, "cluster__owner"), id__gt=cursor, id__lte=end)
    found = _as_dicts(events, limit)
    if len(found) == limit:
        end = found[-1]["id"]
    return EventPage(found, end, end < newest)


def of_job(job: Job, cursor: int, limit: int) -> list[dict[str, Any]]:
    """A job's own events after the cursor, and the submit event that it shares with others of its cluster."""
    shared = Event.objects.filter(job=None, cluster_id=job.cluster_id).values_list("id", "data")
    submitted = [key for key, data in shared if data["first"] <= job.proc < data["first"] + data["count"]]
    return _as_dicts(Event.objects.filter(Q(job=job) | Q(id__in=submitted), id__gt=cursor), limit)


def _as_dicts(events: QuerySet[Event], limit: int) -> list[dict[str, Any]]:
    """The earliest of these events, as plain data."""
    columns = ("id", "at", "kind", "job", "cluster", "state", "actor", "reason", "data")
    shown = events.exclude(kind=Event.Kind.RESIZED)
    rows = shown.order_by("id").values(*columns, submission=F("cluster__submission"))[:limit]
    return [
        {**row, "job": row["job"] and job_label(row["job"]), "state": State(row["state"]).word}
        for row in rows
    ]
