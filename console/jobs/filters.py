"""The filter of the table of jobs: reading it from an address, and applying the part that SQL can."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Exists, Min, OuterRef, Q, QuerySet
from django.db.models.lookups import In
from django.http import QueryDict

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.old_strings import from_old
from console.common.forms import PageForm, pool_field
from console.jobs import hold_causes
from console.jobs.columns import SORT_NAMES
from console.jobs.hold_causes import HoldCause
from scheduler import db
from scheduler.accounts import access
from scheduler.jobs import counts
from scheduler.jobs.selection import Scope, Selection, candidates
from scheduler.models import Cluster, Dag, State, Submission, User
from scheduler.models.attached import is_own_pool
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, FINISHED, JobQuerySet, job_key

MAX_COLUMNS = 20
BY_ID = ("id", "-id")
UNFINISHED = (State.IDLE, State.RUNNING, State.SUSPENDED, State.HELD)
STATES: dict[str, tuple[State, ...]] = {
    "": (),
    "queue": UNFINISHED,
    **{state.word: counts.STATES_OF[state.word] for state in UNFINISHED},
    "history": FINISHED,
    **{word: counts.STATES_OF[word] for word in counts.FINISHED_WORDS},
}
"""For each tab, the values of JobStatus that its jobs may have."""
_SEVERAL_WORDS = {"": counts.WORDS, "queue": counts.UNFINISHED_WORDS, "history": counts.FINISHED_WORDS}
_SUBMIT_SLACK_SECONDS = 600  # clusters take their ids in order of time, give or take a slow submit
_DATE_RANGE = [  # the first and the last year overflow when they are shown in another time zone
    MinValueValidator(datetime(2, 1, 1, tzinfo=UTC)),
    MaxValueValidator(datetime(9999, 1, 1, tzinfo=UTC)),
]


def only_controlled(user: User, jobs: JobQuerySet) -> JobQuerySet:
    """Narrow to the jobs that the user controls, without letting the database pick the owner's index.

    Use it on a query that has a more selective index of its own.
    """
    return (
        jobs
        if access.operates(user)
        else jobs.alias(owner_key=db.unindexed("owner")).filter(owner_key=user.id)
    )


class FilterForm(PageForm):
    state = forms.ChoiceField(choices=[(word, word.capitalize() or "All") for word in STATES], required=False)
    q = forms.CharField(label="Text", max_length=200, required=False)
    constraint = forms.CharField(max_length=4000, required=False)
    owner = forms.CharField(max_length=150, required=False)
    submission = forms.IntegerField(label="Submission number", min_value=1, max_value=2**53, required=False)
    since = forms.DateTimeField(label="Submitted from", required=False, validators=_DATE_RANGE)
    until = forms.DateTimeField(label="Submitted before", required=False, validators=_DATE_RANGE)
    columns = forms.CharField(label="More columns", max_length=2000, required=False)
    cause = forms.RegexField(rf"\A(loop|{hold_causes.PATTERN})\Z", label="Cause of the hold", required=False)
    pool = pool_field()
    sort = forms.CharField(max_length=130, required=False)

    def clean_constraint(self) -> str:
        constraint = from_old(self.cleaned_data["constraint"])
        if constraint:
            classads.check(constraint)
        return constraint

    def clean_columns(self) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(re.findall(r"[^\s,]+", self.cleaned_data["columns"])))
        if len(names) > MAX_COLUMNS:
            raise BadInput(f"A table can have at most {MAX_COLUMNS} more columns.")
        for name in names:
            classads.check_name(name)
        return names

    def clean_sort(self) -> str:
        sort: str = self.cleaned_data["sort"] or "-id"
        if sort.removeprefix("-") not in SORT_NAMES:
            classads.check_name(sort.removeprefix("-"))
        return sort


def refuse_unknown(query: QueryDict, others: Collection[str] = ()) -> None:
    """Refuse a misspelt or repeated filter. Dropping it would select more jobs than were meant."""
    for name, values in query.lists():
        if name not in FilterForm.base_fields and name not in others:
            known = ", ".join(FilterForm.base_fields)
            raise BadInput(f"There is no filter named {name[:40]!r}. There are {known}.")
        if len(set(values)) > 1:
            raise BadInput(f"The filter {name} is given more than once.")


@dataclass(frozen=True)
class JobFilter:
    """Which jobs a table shows, and in what order. The fields up to `pool` are FilterForm's."""

    user: User
    state: str
    q: str
    constraint: str
    owner: str
    submission: int | None
    since: datetime | None
    until: datetime | None
    columns: tuple[str, ...]
    cause: str
    sort: str
    pool: str
    ids: tuple[str, ...] = ()
    controlled: bool = False
    """Take only the jobs that the user may change."""
    failed_as_completed: bool = False
    """Have `completed` take failed jobs too, as it does throughout REST."""

    @classmethod
    def read(cls, user: User, query: QueryDict, **fixed: Any) -> JobFilter:
        """The filter that a query string gives, with `fixed` overriding it. May raise BadInput."""
        return cls(user, **FilterForm(query).checked() | fixed)

    @property
    def other_pool(self) -> str:
        """The `pool` parameter, or nothing if that names this pool."""
        return "" if is_own_pool(self.pool) else self.pool

    @property
    def _only_own_jobs(self) -> bool:
        """A submission may be any pool's. Only this pool's jobs all have a known ending, and ids in order."""
        return not (self.submission or self.other_pool)

    @property
    def states(self) -> tuple[State, ...]:
        if self.state == "history" and self._only_own_jobs:
            return State.REMOVED, State.COMPLETED  # each state costs a query
        return STATES[self.state]

    @property
    def words(self) -> tuple[str, ...]:
        """The states, as users see them, that its jobs may have."""
        return _SEVERAL_WORDS.get(self.state, (self.state,))

    @property
    def lists_controllers(self) -> bool:
        """The tab of one state lists just what is counted under it, and no count has a DAG's controller."""
        return self.state in _SEVERAL_WORDS or bool(self.cause)

    @property
    def unfinished(self) -> bool:
        """Whether it matches only jobs that have not finished."""
        return bool(self.states) and set(self.states) <= set(UNFINISHED)

    @property
    def must_scan(self) -> bool:
        """Whether SQL alone cannot find and order its jobs."""
        return bool(self.q or self.constraint or self.sort not in BY_ID)

    @property
    def narrows_submissions(self) -> bool:
        """Whether it can match only some of the jobs that a submission's totals count."""
        return bool(self.q or self.constraint or self.cause or self.since or self.until)

    def selection(self, scope: Scope) -> Selection:
        return Selection(
            ids=self.ids,
            submission=self.submission,
            since=self.since.timestamp() if self.since else None,
            until=self.until.timestamp() if self.until else None,
            constraint=self.constraint,
            scope=scope,
            pool=self.pool,
        )

    @property
    def uses_state_index(self) -> bool:
        """Whether the index on `state` is the best way to find its jobs."""
        return bool(self.states) and not (self.owner or self.submission or self.state == "failed")

    def candidates(self, scope: Scope) -> JobQuerySet:
        """Every job that matches, and others that the text or the constraint may still rule out."""
        jobs = candidates(self.selection(scope), self.user).filter(self._key_range())
        if self.controlled:
            jobs = only_controlled(self.user, jobs)
        if self.owner:  # by id, so that the database can choose its index
            jobs = jobs.filter(owner__in=list(self._owners()))
        if self.states and (self.owner or self.submission):
            jobs = self._skip_to_first_match(jobs)
        if len(self.states) == 1 and self.uses_state_index:
            jobs = jobs.filter(state=self.states[0])
        elif self.states:
            # Written as an exclusion, so that the index on `state` is not used: that would need a sort.
            # PostgreSQL's statistics are mostly of history, so it would also expect too few rows otherwise.
            others = [state for state in State if state not in self.states]
            jobs = jobs.exclude(In(db.unindexed("state"), others))
        jobs = self.within_tab(jobs)
        if self.cause == "loop":
            jobs = only_controlled(self.user, jobs.filter(looping=True, in_queue=True))
        elif self.cause:
            held = HoldCause.parse(self.cause).as_filter(mirrored=not is_own_pool(self.pool))
            jobs = only_controlled(self.user, jobs.filter(held))
        return jobs

    def within_tab(self, jobs: JobQuerySet) -> JobQuerySet:
        """Apply all that the tab asks for, other than its `states`."""
        if not (self.state == "completed" and self.failed_as_completed):
            jobs = counts.with_word(jobs, self.state)
        return jobs if self.lists_controllers else counts.without_controllers(jobs)

    def _skip_to_first_match(self, jobs: JobQuerySet) -> JobQuerySet:
        """Skip the jobs before the first submission whose totals show a job in one of these states."""
        has_such_jobs = Q(*((f"{word}__gt", 0) for word in self.words), _connector=Q.OR)
        with_controllers = Exists(
            Dag.objects.filter(submission=OuterRef("id"))
        )  # totals omit DAGs' controllers
        matching = self.submissions().filter(has_such_jobs | with_controllers | Q(controllers__gt=0))
        first = matching.aggregate(first=Min("first_cluster"))["first"]
        return jobs.none() if first is None else jobs.filter(id__gte=job_key(first, 0))

    def submissions(self) -> QuerySet[Submission]:
        """The submissions whose totals count the matching jobs."""
        found = Submission.objects.visible()
        if self.unfinished:
            found = found.unfinished()
        if self.state == "failed":
            found = found.filter(failed__gt=0)
        if self.owner:
            found = found.filter(owner__in=self._owners())
        return found.filter(id=self.submission) if self.submission else found.in_pool(self.pool)

    def _owners(self) -> QuerySet[User, int]:
        return User.objects.filter(username__iexact=self.owner).values_list("id", flat=True)

    def _key_range(self) -> Q:
        """Turn `since` and `until` into bounds on the job's key. Only a cluster's time has an index."""
        if not self._only_own_jobs:
            return Q()
        own = Cluster.objects.alias(key=db.unindexed("id")).filter(key__lt=CLUSTERS_PER_SCHEDD)
        clusters = own.values_list("id", flat=True)
        bounds = Q()
        if self.since:
            earlier = clusters.filter(created_at__lt=self.since.timestamp() - _SUBMIT_SLACK_SECONDS)
            bounds &= Q(id__gte=job_key(earlier.order_by("-created_at").first() or 0, 0))
        if self.until:
            later = clusters.filter(created_at__gt=self.until.timestamp() + _SUBMIT_SLACK_SECONDS)
            if first_later := later.order_by("created_at").first():
                bounds &= Q(id__lt=job_key(first_later, 0))
        return bounds
