"""Dismissing a submission's failures. Until then, or until they are rerun, they need attention."""

from __future__ import annotations

from django.db.models import QuerySet

from scheduler import signals
from scheduler.accounts import access
from scheduler.db import writing
from scheduler.models import Dag, Submission, User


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
