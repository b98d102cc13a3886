"""Queue and history in one table, on a page of its own and on each submission's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.utils.html import escape

from caraway.errors import BadInput
from caraway.language.values import display
from console.common import text
from console.common.forms import changed, link
from console.jobs import descriptions, search
from console.jobs.filters import STATES, JobFilter, refuse_unknown
from console.jobs.search import PAGE, Found, PlaceForm
from console.live.pages import Context, PageRequest, live_page
from scheduler.accounts import access
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Job, Submission
from scheduler.remote import watched_jobs

CELL = 200  # characters
_TUCKED_AWAY = ("owner", "submission", "since", "until", "columns", "cause")
_OTHER_ACTIONS = {
    "suspend": "Suspend",
    "continue": "Continue",
    "vacate": "Vacate",
    "priority": "Change priority",
    "edit": "Set an attribute",
    "more-memory": "Release with more memory",
}
_NO_PLACE = dict.fromkeys(PlaceForm.base_fields)


@dataclass(frozen=True)
class Row:
    label: str
    url: str
    """Empty for another's job."""
    submission: Submission
    submission_url: str
    state: str
    command: str
    note: str
    run_time: str
    queued_at: float
    cells: list[str]


@dataclass(frozen=True)
class Heading:
    label: str
    link: str
    order: str
    """As aria-sort says it, or empty."""


def _rows(wanted: JobFilter, keys: list[int]) -> list[Row]:
    jobs = {job.id: job for job in with_clusters(Job.objects.published().filter(id__in=keys))}
    owned = Submission.objects.select_related("owner").only("name", "owner__username")
    submissions = owned.in_bulk({job.submission_id for job in jobs.values()})
    watched_jobs.watch(jobs)
    values = search.values_of(wanted, keys, wanted.columns)
    jobs_url, submissions_url = reverse("jobs"), reverse("submissions")  # reversing for each row is slow
    rows = []
    for job in filter(None, map(jobs.get, keys)):
        controlled = access.controls(wanted.user, job.owner_id)
        rows.append(
            Row(
                label=job.label,
                url=f"{jobs_url}{job.label}/" if controlled else "",
                submission=submissions[job.submission_id],
                submission_url=f"{submissions_url}{job.submission_id}/",
                state="failed" if job.failed and controlled else job.state_word,
                command=descriptions.command(JobAd(job))[:CELL] if controlled else "",
                note=descriptions.note(job, controlled)[:CELL],
                run_time=text.duration(seconds) if (seconds := descriptions.run_seconds(job)) else "",
                queued_at=job.queued_at,
                cells=["" if value is None else display(value)[:CELL] for value in values.get(job.id, ())],
            )
        )
    return rows


def _headings(wanted: JobFilter, query: QueryDict) -> Context:
    def heading(label: str, sort: str) -> Heading:
        order = {sort: "ascending", f"-{sort}": "descending"}.get(wanted.sort, "")
        return Heading(label, link(query, sort=f"-{sort}" if order == "ascending" else sort), order)

    return {
        "job": heading("Job", "id"),
        "state": heading("State", "JobStatus"),
        "submission": heading("Submission", "JobBatchName"),
        "owner": heading("Owner", "Owner"),
        "command": heading("Command", "Cmd"),
        "run_time": heading("Run time", "RemoteWallClockTime"),
        "submitted": heading("Submitted", "QDate"),
        "more": [heading(name, name) for name in wanted.columns],
    }


def _table(request: PageRequest, query: QueryDict) -> Context:
    wanted, place = JobFilter.read(request.user, query), PlaceForm(request.GET).checked()
    found = Found.at(place)
    if place["scan"] == "done":
        found = Found(found.keys)
    elif not place["stopped"]:
        found = search.find(wanted, place["after"], found)
    filtered = changed(query, **_NO_PLACE)
    context: dict[str, Any] = {
        "wanted": wanted,
        "rows": _rows(wanted, found.keys[:PAGE]),
        "headings": _headings(wanted, filtered),
        "filter_query": filtered.urlencode(),
        "cause": wanted.cause and descriptions.filter_cause(wanted.cause),
        "first_page": place["after"] is not None and link(filtered),
        "next_page": len(found.keys) > PAGE and link(filtered, after=found.keys[PAGE - 1]),
    }
    # Adding up all of history's totals takes time that grows with it, for a figure that few want
    if not wanted.narrows_submissions and (wanted.submission or wanted.unfinished):
        context["total"] = search.size_of(wanted)
    so_far = changed(filtered, after=place["after"], found=" ".join(map(str, found.keys)))
    if found.cursor:
        size = place["of"] or search.size_of(wanted)
        onward = link(so_far, scan=found.cursor, scanned=found.scanned, of=size)
        scan = {"onward": onward, "scanned": found.scanned, "of": size, "stopped": place["stopped"]}
        return context | {"scan": scan, "live": ""}
    if place["scan"]:  # a long scan is not repeated: the rows that it found stay live
        context["live"] = request.path + link(so_far, scan="done")
    return context


def table_context(request: PageRequest, **defaults: Any) -> Context:
    """For jobs/_browser.html. `defaults` are filters that hold unless the address gives others."""
    query = changed(request.GET, **{name: request.GET.get(name) or value for name, value in defaults.items()})
    context: Context = {
        "asked": query,
        "states": [(word, word.capitalize() or "All") for word in STATES],
        "other_actions": _OTHER_ACTIONS.items(),
        "filtered": any(
            value for name, value in request.GET.items() if name not in ("sort", "columns", "pool")
        ),
        "more_filters": any(request.GET.get(name) for name in _TUCKED_AWAY if name not in defaults),
    }
    try:
        if "submission" not in defaults:  # that page's address has parameters that are not filters
            refuse_unknown(request.GET, _NO_PLACE)
        return context | _table(request, query)
    except BadInput as error:
        if "HX-Request" in request.headers:
            raise
        return context | {"filter_error": str(error), "live": ""}


def errors_beside_the_filter(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A filter that cannot be used leaves the table, and the address bar, as they were."""

    @wraps(view)
    def guarded(request: PageRequest, /, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except BadInput as error:
            headers = {"HX-Retarget": "#filter-error", "HX-Reswap": "innerHTML", "HX-Reselect": "span"}
            headers["HX-Push-Url"] = "false"
            return HttpResponse(f"<span>{escape(error)}</span>", status=400, headers=headers)

    return guarded


@errors_beside_the_filter
@live_page("jobs/list.html", parts=["jobs/_table.html"])
def jobs(request: PageRequest) -> Context:
    return table_context(request)
