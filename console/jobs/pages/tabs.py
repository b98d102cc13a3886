"""The tabs above a table of jobs: All, the common states that some job has, and a menu of the others."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from django.db.models import Exists

from console.jobs.filters import JobFilter
from scheduler.jobs import counts
from scheduler.models import Job, State, Submission, User

_COMMON = ("idle", "running", "held", "completed", "failed")
_RARE = ("suspended", "removed", "unknown")
_SCOPES = ("queue", "history")


class Tab(NamedTuple):
    word: str
    is_state: bool
    is_common: bool
    """The others are in the menu until one is chosen."""
    is_offered: bool


def tabs_for(present: Collection[str]) -> list[Tab]:
    """Every tab but All. One that is not offered is hidden until a job has its state."""
    return [
        Tab(word, word not in _SCOPES, word in _COMMON, word in _SCOPES or word in present)
        for word in (*_COMMON, *_SCOPES, *_RARE)
    ]


def states_present(job_filter: JobFilter) -> Collection[str]:
    """The states of the jobs in the filter's submission, or else in its pool. It counts no history."""
    if job_filter.submission:
        submission = Submission.objects.visible().filter(id=job_filter.submission).first()
        return counts.of_submission(submission) - counts.pruned_from(submission) if submission else ()
    queued = counts.summed(Submission.objects.unfinished().in_pool(job_filter.pool))
    jobs = counts.without_controllers(Job.objects.in_pool(job_filter.pool))
    tests = {
        "completed": Exists(counts.with_word(jobs.filter(state=State.COMPLETED), "completed")),
        "failed": Exists(counts.with_word(jobs, "failed")),  # with a state, SQLite would not use their index
        "removed": Exists(jobs.filter(state=State.REMOVED)),
        "unknown": Exists(jobs.filter(state=State.UNKNOWN)),
    }
    finished = User.objects.filter(id=job_filter.user.id).values(**tests).get()  # any one row would do
    return [word for word in counts.WORDS if queued[word] or finished.get(word)]
