"""The word that users see for a job's state, and how many jobs have each word.

Whatever shows a state or a count takes it from here. The words are those of HTCondor's JobStatus, except that
a job which completed without success is `failed`, and a deferred job is `idle` until its program starts.
A DAG's controller is in no count. The table for users is in docs/reference/counts.md.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Sum

from scheduler.models import Cluster, Job, State, Submission
from scheduler.models.jobs import PROCS_PER_CLUSTER, JobQuerySet
from scheduler.models.submissions import Universe

DONE_WORDS = ("completed", "failed")  # it ran to its end
FINISHED_WORDS = (*DONE_WORDS, "removed", "unknown")
UNFINISHED_WORDS = ("running", "idle", "held", "suspended")
WORDS = (*FINISHED_WORDS, *UNFINISHED_WORDS)
STATUS_WORDS = {state.value: state.word for state in State}
"""The word for each JobStatus."""
COLUMN = "ShownState"
"""Gives the word in a query's columns or constraint. It is not in a job's ad."""

STATES_OF: Mapping[str, tuple[State, ...]] = {
    **{state.word: (state,) for state in State},
    "idle": (State.IDLE, State.RUNNING),
    "failed": (State.COMPLETED,),
}
"""The values of JobStatus that a job with each word may have."""

# A deferred job takes its slot ahead of its start time, and keeps its deadline until its program starts
WAITS_IN_SLOT = Q(state=State.RUNNING, deadline__gt=0)
_CONDITIONS = {
    "idle": Q(state=State.IDLE) | WAITS_IN_SLOT,
    "running": Q(deadline=None),
    "completed": Q(failed=False),
    "failed": Q(failed=True),
}
# A submission's state is the first of these that any of its jobs has
_PRECEDENCE = (*UNFINISHED_WORDS, "failed", "unknown", "removed", "completed")
_DAG_WORDS = {"held": "held", "succeeded": "completed", "failed": "failed", "removed": "removed"}


# One job


def total_for(state: int, deadline: float | None) -> str:
    """Which of a submission's stored totals counts a job. `completed` includes the failed, as in REST."""
    return "idle" if deadline is not None and state == State.RUNNING else STATUS_WORDS[state]


def word_for(state: int, deadline: float | None, failed: bool) -> str:
    return "failed" if failed else total_for(state, deadline)


def state_of(job: Job) -> str:
    return word_for(job.state, job.deadline, job.failed)


# Selecting jobs


def with_word(jobs: JobQuerySet, word: str) -> JobQuerySet:
    """Narrow to the jobs that have the word. The caller narrows to its `STATES_OF`, by the index it needs."""
    return jobs.filter(_CONDITIONS.get(word, Q()))


def without_controllers(jobs: JobQuerySet) -> JobQuerySet:
    return jobs.filter(~Exists(Cluster.objects.filter(id=OuterRef("cluster"), universe=Universe.SCHEDULER)))


def only_controllers(jobs: JobQuerySet, submissions: QuerySet[Submission]) -> JobQuerySet:
    """Narrow to the controllers of the DAGs among these submissions."""
    clusters = Cluster.objects.filter(submission__in=submissions, universe=Universe.SCHEDULER)
    keys = clusters.values_list(F("id") * PROCS_PER_CLUSTER)  # a controller is its cluster's only job
    return jobs.filter(id__in=keys)


# Counting jobs, from the totals of submissions


def _by_word(totals: Mapping[str, int]) -> Counter[str]:
    """Stored totals as counts in the order of WORDS. A word that no job has is left out."""
    counts = Counter({word: totals.get(word, 0) for word in WORDS})
    counts["completed"] -= counts["failed"]
    return +counts


def of_submission(submission: Submission) -> Counter[str]:
    """All its jobs, with those that a throttle keeps back and those that have been pruned from history."""
    return _by_word({word: getattr(submission, word) for word in WORDS})


def pruned_from(submission: Submission) -> Counter[str]:
    return _by_word(submission.pruned)


def summed(submissions: QuerySet[Submission]) -> Counter[str]:
    sums = submissions.aggregate(*map(Sum, WORDS))
    return _by_word({word: total or 0 for word, total in zip(WORDS, sums.values(), strict=True)})


def summed_by_owner(submissions: QuerySet[Submission]) -> dict[str, Counter[str]]:
    rows = submissions.values_list("owner__username").annotate(*map(Sum, WORDS))
    return {owner: _by_word(dict(zip(WORDS, sums, strict=True))) for owner, *sums in rows}


def in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) or "no jobs"


def state_of_submission(submission: Submission, dag_state: str | None = None) -> str:
    """The one word that stands for all its jobs. It is `completed` only if every one of them is.

    A DAG that is held or has ended goes by its own state, since it can succeed by retrying failed jobs.
    """
    if dag_state in _DAG_WORDS:
        return _DAG_WORDS[dag_state]
    counts = of_submission(submission)
    if submission.controllers and counts.keys().isdisjoint(UNFINISHED_WORDS):  # a DAG between two nodes
        return "running"
    return next((word for word in _PRECEDENCE if counts[word]), "removed")
