"""Dismissing a submission's failures, and linking it to its reruns. Until then they need attention."""

from __future__ import annotations

from typing import NamedTuple

from django.db.models import QuerySet

from scheduler import signals
from scheduler.accounts import access
from scheduler.db import writing
from scheduler.models import Dag, Event, Submission, User
from scheduler.remote import sources

RERUNS_SHOWN = 5


class RerunLinks(NamedTuple):
    original: Submission | None
    """The submission whose failed jobs this one reruns."""
    reruns: list[Submission]
    """The latest few submissions that rerun this one's failed jobs, oldest first."""


def failed_dags() -> QuerySet[Dag]:
    """The top-level DAGs that failed. A DAG can fail with no failed job, as when a submit file is refused."""
    ended_badly = Dag.objects.filter(exit_code__gt=0, ended_at__isnull=False, parent=None)
    return ended_badly.exclude(status=Dag.Status.REMOVED)


def dismiss(by: User, submission: Submission, count: int) -> None:
    """Dismiss the `count` failures that the user saw. Any that came later still need attention."""
    access.require_control(by, submission)
    with writing():
        Submission.objects.filter(id=submission.id).update(failures_dismissed=min(count, submission.failed))
        failed_dags().filter(submission=submission).update(dismissed=True)
        signals.announce(signals.JOBS)


def record_rerun(by: User, original: Submission, count: int, rerun: Submission) -> list[str]:
    """Link the two submissions and dismiss `count` failures. Returns a warning if this is a second rerun."""
    with writing():
        dismiss(by, original, count)
        original_event = _submit_event(original)
        rerun_event = _submit_event(rerun)
        earlier = original_event.data.get("reruns", []) if original_event else []
        if rerun.id in earlier or rerun.id == original.id:  # a repeated request, which queued nothing
            return []
        _add_data(original_event, {"reruns": [*earlier, rerun.id]})
        _add_data(rerun_event, {"rerun_of": original.id})
    if not earlier:
        return []
    return [f"Failed jobs of submission {original.id} had already been rerun, in submission {earlier[-1]}."]


def links_of(submission: Submission) -> RerunLinks:
    event = _submit_event(submission) if sources.of_submission(submission).has_files else None
    data = event.data if event else {}
    reruns = data.get("reruns", [])[-RERUNS_SHOWN:]
    original = data.get("rerun_of")
    found = Submission.objects.in_bulk([*reruns, original] if original else reruns)
    return RerunLinks(found.get(original), [found[key] for key in reruns if key in found])


def _submit_event(submission: Submission) -> Event | None:
    """The first submit event, where the links are stored: it is indexed, and kept as long as the jobs are."""
    return Event.objects.filter(job=None, cluster=submission.first_cluster).order_by("id").first()


def _add_data(event: Event | None, data: dict[str, object]) -> None:
    if event:
        Event.objects.filter(id=event.id).update(data=event.data | data)
