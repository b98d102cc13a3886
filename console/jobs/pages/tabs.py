"""The tabs above a table of jobs: three that are always there, and one for each state that some job has."""

from __future__ import annotations

from collections.abc import Collection

from django.db.models import Exists

from console.jobs.filters import JobFilter
from scheduler.jobs import counts
from scheduler.models import Job, State, Submission, User

SCOPES = {"": "All", "queue": "Queue", "history": "History"}
STATES = ("idle", "running", "suspended", "held", "completed", "failed", "removed", "unknown")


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
    return [word for word in STATES if queued[word] or finished.get(word)]
