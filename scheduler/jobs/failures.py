"""Failed jobs need attention until they are rerun, or someone says that they have been dealt with."""

from __future__ import annotations

from scheduler import access, signals
from scheduler.database import writing
from scheduler.models import Submission, User


def dismiss(by: User, submission: Submission, count: int) -> None:
    """`count` is how many failures the user saw, so one that has come since still needs attention."""
    access.require_control(by, submission)
    with writing():
        Submission.objects.filter(id=submission.id).update(failures_dismissed=min(count, submission.failed))
        signals.announce(signals.JOBS)
