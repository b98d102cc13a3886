"""Queue and history in one table, on a page of its own and on each submission's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString

from caraway.errors import BadInput
from caraway.language.values import display
from console.common import sweeps, text
from console.common.forms import changed, link
from console.jobs import descriptions, search
from console.jobs.filters import JobFilter, refuse_unknown
from console.jobs.pages import command_cells, tabs
from console.jobs.search import PAGE, Found, PositionForm
from console.live.pages import Context, PageRequest, live_page
from scheduler.accounts import access
from scheduler.jobs import counts
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Job, Submission
from scheduler.models.submissions import Universe
from scheduler.remote import watched_jobs

CELL_LENGTH = 200
_MORE_FILTERS = ("owner", "submission", "since", "until", "columns", "cause")
_OTHER_ACTIONS = {
    "suspend": "Suspend",
    "continue": "Continue",
    "vacate": "Vacate",
    "priority": "Change priority",
    "edit": "Set an attribute",
    "more-memory": "Release with more memory",
}
_NO_POSITION = dict.fromkeys(PositionForm.base_fields)
_NOT_NARROWING = ("sort", "columns", "pool")


@dataclass(frozen=True)
class Row:
    label: str
    url: str
    """Empty for a job that the viewer does not control."""
    submission: Submission
    submission_url: str
    state: str
    command: SafeString | None
    note: str
    run_time: str
    queued_at: float
    cells: list[str]
    is_controller: bool


@dataclass(frozen=True)
class Heading:
    label: str
    link: str
    order: str
    """As aria-sort says it, or empty."""


def rows_of(job_filter: JobFilter, keys: list[int]) -> list[Row]:
    jobs = {job.id: job for job in with_clusters(Job.objects.published().filter(id__in=keys))}
    owned = Submission.objects.select_related("owner").only("name", "owner__username")
    submissions = owned.in_bulk({job.submission_id for job in jobs.values()})
    watched_jobs.watch(jobs)
    values = search.values_of(job_filter, keys, job_filter.columns)
    compared = sweeps.compare(
        [job for job in jobs.values() if access.controls(job_filter.user, job.owner_id)]
    )
    jobs_url = reverse("jobs")  # once, since reversing for each row is slow
    submissions_url = reverse("submissions")
    rows = []
    for job in filter(None, map(jobs.get, keys)):
        controlled = access.controls(job_filter.user, job.owner_id)
        seconds = descriptions.run_seconds(job)
        rows.append(
            Row(
                label=job.label,
                url=f"{jobs_url}{job.label}/" if controlled else "",
                submission=submissions[job.submission_id],
                submission_url=f"{submissions_url}{job.submission_id}/",
                state=counts.state_of(job),
                command=command_cells.cell(compared[job.id]) if controlled else None,
                note=descriptions.note(job, controlled)[:CELL_LENGTH],
                run_time=text.duration(seconds) if seconds else "",
                queued_at=job.queued_at,
                cells=[
                    "" if value is None else display(value)[:CELL_LENGTH] for value in values.get(job.id, ())
                ],
                is_controller=job.cluster.universe == Universe.SCHEDULER,
            )
        )
    return rows


def _headings(job_filter: JobFilter, query: QueryDict) -> Context:
    def heading(label: str, sort: str) -> Heading:
        order = {sort: "ascending", f"-{sort}": "descending"}.get(job_filter.sort, "")
        return Heading(label, link(query, sort=f"-{sort}" if order == "ascending" else sort), order)

    return {
        "job": heading("Job", "id"),
        "state": heading("State", "job.state"),
        "submission": heading("Submission", "job.submission"),
        "owner": heading("Owner", "job.owner"),
        "command": heading("Command", "job.command"),
        "run_time": heading("Run time", "job.run_time"),
        "submitted": heading("Submitted", "QDate"),
        "more": [heading(name, name) for name in job_filter.columns],
    }


def _table(request: PageRequest, query: QueryDict) -> Context:
    job_filter = JobFilter.read(request.user, query)
    position = PositionForm(request.GET).checked()
    found = Found.at(position)
    if position["scan"] == "done":
        found = Found(found.keys, matched=found.matched)
    elif not position["stopped"]:
        found = search.find(job_filter, position["after"], found, position["count_all"])
    filtered = changed(query, **_NO_POSITION)
    context: dict[str, Any] = {
        "job_filter": job_filter,
        "rows": rows_of(job_filter, found.keys[:PAGE]),
        "headings": _headings(job_filter, filtered),
        "filter_query": filtered.urlencode(),
        "cause": job_filter.cause and descriptions.filter_cause(job_filter.cause),
        "first_page": position["after"] is not None and link(filtered),
        "next_page": len(found.keys) > PAGE and link(filtered, after=found.keys[PAGE - 1]),
        "count_all": link(filtered, after=position["after"], count_all="on"),
        "states_present": tabs.states_present(job_filter),
    }
    so_far = changed(filtered, after=position["after"], found=" ".join(map(str, found.keys)))
    so_far = changed(so_far, matched=found.matched, count_all="on" if position["count_all"] else None)
    if found.cursor:
        size = position["of"] or search.size_of(job_filter)
        next_url = link(so_far, scan=found.cursor, scanned=found.scanned, of=size)
        scan = {"next_url": next_url, "scanned": found.scanned, "of": size, "stopped": position["stopped"]}
        return context | {"scan": scan, "live": ""}
    if any(name not in _NOT_NARROWING for name in filtered):
        in_view = sum(row.is_controller for row in context["rows"])
        context["matches"], context["controllers"] = search.count(job_filter, found, in_view)
    if position["scan"]:  # a long scan is not repeated: the rows that it found stay live
        context["live"] = request.path + link(so_far, scan="done")
    return context


def table_context(request: PageRequest, **defaults: Any) -> Context:
    """The context of jobs/_browser.html. `defaults` are filters that hold unless the address gives others."""
    query = changed(request.GET, **{name: request.GET.get(name) or value for name, value in defaults.items()})
    context: Context = {
        "params": query,
        "other_actions": _OTHER_ACTIONS.items(),
        "filtered": any(value for name, value in request.GET.items() if name not in _NOT_NARROWING),
        "more_filters": any(request.GET.get(name) for name in _MORE_FILTERS if name not in defaults),
    }
    try:
        if "submission" not in defaults:  # that page's address has parameters that are not filters
            refuse_unknown(request.GET, _NO_POSITION)
        context |= _table(request, query)
    except BadInput as error:
        if "HX-Request" in request.headers:
            raise
        context |= {"filter_error": str(error), "live": ""}
    return context | {"tabs": tabs.tabs_for(context.get("states_present", ()))}


def errors_beside_the_filter(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Show a view's BadInput beside the filter, and leave the table and the address bar as they were."""

    @wraps(view)
    def wrapper(request: PageRequest, /, **arguments: Any) -> HttpResponse:
        try:
            return view(request, **arguments)
        except BadInput as error:
            headers = {"HX-Retarget": "#filter-error", "HX-Reswap": "innerHTML", "HX-Reselect": "span"}
            headers["HX-Push-Url"] = "false"
            return HttpResponse(f"<span>{escape(error)}</span>", status=400, headers=headers)

    return wrapper


@errors_beside_the_filter
@live_page("jobs/list.html", parts=["jobs/_matches.html", "jobs/_table.html"])
def jobs(request: PageRequest) -> Context:
    return table_context(request)
