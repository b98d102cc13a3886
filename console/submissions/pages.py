"""The list of submissions, and the page of one."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from django import forms
from django.contrib.auth.decorators import login_required
from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from console.common import matches
from console.common.forms import PageForm, key_field, link, pool_field
from console.common.submissions import find_submission
from console.common.toasts import toast
from console.dags.pages.section import dag_context
from console.jobs.pages.table import errors_beside_the_filter, table_context
from console.live.pages import Context, PageRequest, live_page
from scheduler.accounts import access
from scheduler.dags.overview import Progress, held_dags, progress_of
from scheduler.files import stored_files
from scheduler.jobs import counts
from scheduler.maintenance import retention
from scheduler.models import Cluster, Job, State, Submission, User
from scheduler.models.jobs import job_key
from scheduler.operations import failures, output
from scheduler.remote import sources
from scheduler.submit import reruns

PAGE = 30
JOBS_SAMPLED = 8  # of each submission, to estimate its time left
_ACTION_ICONS = {"hold": "pause", "release": "play", "remove": "x"}
_FAILED = (
    Submission.objects.filter(failed__gt=0).values("id").union(failures.failed_dags().values("submission"))
)
_HELD = Q(held__gt=0) | Q(id__in=held_dags().values("submission"))
TABS = {
    "": ("All", Q()),
    "active": ("Active", Q(finished_at=None)),
    "held": ("Held", Q(_HELD, finished_at=None)),
    "failed": ("Failed", Q(id__in=_FAILED)),
    "finished": ("Finished", Q(finished_at__isnull=False)),
}


class ListForm(PageForm):
    show = forms.ChoiceField(choices=[(name, label) for name, (label, _) in TABS.items()], required=False)
    q = forms.CharField(label="Name", max_length=200, required=False)
    owner = forms.CharField(max_length=150, required=False)
    after = key_field()
    pool = pool_field()


class DismissForm(PageForm):
    failed = key_field()


class Action(NamedTuple):
    word: str
    label: str
    icon: str
    url: str
    """The address of its dialog."""


@dataclass(frozen=True)
class Summary:
    """A submission as its row and its heading show it."""

    submission: Submission
    controlled: bool
    seconds_left: float | None
    dag: Progress | None = None

    @property
    def dag_state(self) -> str | None:
        return self.dag.state if self.dag else None

    @cached_property
    def by_state(self) -> dict[str, int]:
        return dict(counts.of_submission(self.submission))  # a template would read a Counter's `items` as 0

    @cached_property
    def state(self) -> str:
        return counts.state_of_submission(self.submission, self.dag_state)

    @property
    def state_label(self) -> str:
        is_partly_removed = self.state == "removed" and self.done and not self.dag_state
        return "Partly removed" if is_partly_removed else self.state.capitalize()

    @property
    def tally(self) -> list[tuple[str, int, bool]]:
        """Each state with its count, and whether history still has all of those jobs."""
        pruned = counts.pruned_from(self.submission)
        return [(state, count, not pruned[state]) for state, count in self.by_state.items()]

    @property
    def actions(self) -> list[Action]:
        """The actions that would change at least one of its jobs."""
        submission = self.submission
        held = submission.held
        if self.dag_state == "held":
            held += submission.controllers
        affected = {"hold": submission.unfinished - held, "release": held, "remove": submission.unfinished}
        return [
            Action(
                word,
                word.capitalize(),
                icon,
                reverse("act-on-jobs", args=[word], query={"submission": submission.id}),
            )
            for word, icon in _ACTION_ICONS.items()
            if self.controlled and affected[word]
        ]

    @property
    def done(self) -> int:
        return sum(self.by_state.get(state, 0) for state in counts.DONE_WORDS)

    @property
    def not_done(self) -> list[tuple[str, int]]:
        return [(state, count) for state, count in self.by_state.items() if state not in counts.DONE_WORDS]

    @property
    def seconds_taken(self) -> float:
        return (self.submission.finished_at or time.time()) - self.submission.created_at


def _seconds_left(submission: Submission, run_times: list[float]) -> float:
    """An estimate, assuming that as many jobs run at once as now, and that each running job is half done."""
    if not run_times:  # none of the sampled jobs has completed: go by its pace so far
        pace = (time.time() - submission.created_at) / submission.completed
        return pace * (submission.idle + submission.running)
    return fmean(run_times) * (submission.idle / submission.running + 0.5)


def summaries(user: User, submissions: Sequence[Submission]) -> list[Summary]:
    """A Summary for each submission, in a fixed number of queries."""
    under_way = [submission for submission in submissions if submission.running and submission.completed]
    keys = {
        job_key(submission.first_cluster, submission.completed * step // JOBS_SAMPLED)
        for submission in under_way
        for step in range(JOBS_SAMPLED)
    }
    run_times = defaultdict(list)
    sampled = Job.objects.filter(id__in=keys).values_list("submission", "state", "wall_seconds")
    for key, state, seconds in sampled:
        if state == State.COMPLETED:
            run_times[key].append(seconds)
    dags = progress_of(submission.id for submission in submissions)
    seconds_left = {
        each.id: _seconds_left(each, run_times[each.id]) for each in under_way if each.id not in dags
    }
    return [
        Summary(each, access.controls(user, each.owner_id), seconds_left.get(each.id), dags.get(each.id))
        for each in submissions
    ]


def _keeps_outputs(submission: Submission) -> bool:
    """Whether its outputs go to the spool. Those of jobs from an access point go to the user's folder."""
    in_spool = Q(access_point=None) | Q(spooled=True)
    return Cluster.objects.filter(in_spool, id=submission.first_cluster).exists()


def _pruned_at(submission: Submission) -> float | None:
    """When its jobs leave history, if they ever do."""
    if submission.finished_at is None or submission.pruned:
        return None
    seconds = retention.retention_seconds()
    return None if seconds is None else submission.finished_at + seconds


def _rerun_context(user: User, summary: Summary) -> Context:
    """A DAG's own section links to its rerun, and offers its retry."""
    submission = summary.submission
    if summary.dag_state:
        return {}
    latest = reruns.latest(submission)
    return {
        "reruns": summaries(user, latest) if latest else [],
        "to_rerun": summary.controlled and reruns.count_to_offer(submission, latest),
    }


@live_page("submissions/list.html", parts=["submissions/_list.html"])
def submissions(request: PageRequest) -> Context:
    params = ListForm(request.GET).checked()
    found = Submission.objects.visible().filter(TABS[params["show"]][1]).select_related("owner")
    found = found.in_pool(params["pool"])
    if params["pool"]:
        found = found.prefetch_related("pool")
    found = found.named(params["q"])
    if params["owner"]:
        found = found.filter(owner__in=User.objects.filter(username__iexact=params["owner"]))
    filtered = any(params[name] for name in ("show", "q", "owner"))
    matching = matches.count(found) if filtered else None
    if params["after"]:
        found = found.filter(id__lt=params["after"])
    page = list(found.order_by("-id")[: PAGE + 1])
    return {
        "summaries": summaries(request.user, page[:PAGE]),
        "params": params,
        "views": [(name, label) for name, (label, _) in TABS.items()],
        "filtered": filtered or params["after"],
        "matches": matching,
        "first_page": params["after"] and link(request.GET, after=None),
        "next_page": len(page) > PAGE and link(request.GET, after=page[PAGE - 1].id),
    }


@errors_beside_the_filter
@live_page(
    "submissions/detail.html",
    parts=["submissions/_heading.html", "dags/_dag.html", "jobs/_matches.html", "jobs/_table.html"],
)
def submission(request: PageRequest, id: int) -> Context:
    found = find_submission(id)
    (summary,) = summaries(request.user, [found])
    texts = Cluster.objects.filter(id=found.first_cluster).values_list("source", flat=True)
    context = table_context(request, submission=found.id, sort="id")
    context |= dag_context(request, found)
    context |= _rerun_context(request.user, summary)
    # A lambda is called only if the template that is being rendered uses it
    return context | {
        "submission": found,
        "pool": sources.of_submission(found),
        "summary": summary,
        "keeps_outputs": lambda: not output.why_gone(found) and _keeps_outputs(found),
        "stored": stored_files.of_submission(found),
        "files_gone": output.why_gone(found),
        "pruned_at": _pruned_at(found),
        "source": lambda: texts.first() if summary.controlled else "",
    }


@login_required
@require_POST
def dismiss_failures(request: PageRequest, id: int) -> HttpResponse:
    found = find_submission(id)
    failures.dismiss(request.user, found, DismissForm(request.GET).checked()["failed"] or found.failed)
    return toast(f"The failures in {found.name} no longer need attention.")
