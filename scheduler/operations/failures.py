"""Failed jobs need attention until they are rerun, or someone says that they have been dealt with."""

from __future__ import annotations

from typing import NamedTuple

from django.db.models import QuerySet

from scheduler import signals
from scheduler.accounts import access
from scheduler.db import writing
from scheduler.models import Dag, Event, Submission, User
from scheduler.remote import sources

RERUNS_SHOWN = 5


class Links(NamedTuple):
    original: Submission | None
    """That whose failed jobs this one reruns."""
    reruns: list[Submission]
    """The latest few of its own failed jobs, oldest first."""


def failed_dags() -> QuerySet[Dag]:
    """One can fail though none of its jobs did, as when a submit file is refused."""
    ended_badly = Dag.objects.filter(exit_code__gt=0, ended_at__isnull=False, parent=None)
    return ended_badly.exclude(status=Dag.Status.REMOVED)


def dismiss(by: User, submission: Submission, count: int) -> None:
    """`count` is how many failures the user saw, so one that has come since still needs attention."""
    access.require_control(by, submission)
    with writing():
        Submission.objects.filter(id=submission.id).update(failures_dismissed=min(count, submission.failed))
        failed_dags().filter(submission=submission).update(dismissed=True)
        signals.announce(signals.JOBS)


def record_rerun(by: User, original: Submission, count: int, rerun: Submission) -> list[str]:
    """Link the two and dismiss `count` failures. Returns a warning if it had been rerun before."""
    with writing():
        dismiss(by, original, count)
        first, second = _submit_event(original), _submit_event(rerun)
        earlier = first.data.get("reruns", []) if first else []
        if rerun.id in earlier or rerun.id == original.id:  # a repeated request, which queued nothing
            return []
        for event, link in ((first, {"reruns": [*earlier, rerun.id]}), (second, {"rerun_of": original.id})):
            if event:
                Event.objects.filter(id=event.id).update(data=event.data | link)
    if not earlier:
        return []
    return [f"Failed jobs of submission {original.id} had already been rerun, in submission {earlier[-1]}."]


def links_of(submission: Submission) -> Links:
    event = _submit_event(submission) if sources.of_submission(submission).has_files else None
    data = event.data if event else {}
    reruns, original = data.get("reruns", [])[-RERUNS_SHOWN:], data.get("rerun_of")
    found = Submission.objects.in_bulk([*reruns, original] if original else reruns)
    return Links(found.get(original), [found[key] for key in reruns if key in found])


def _submit_event(submission: Submission) -> Event | None:
    """It holds the links, since an index leads to it and it is kept as long as the jobs are."""
    return Event.objects.filter(job=None, cluster=submission.first_cluster).order_by("id").first()
