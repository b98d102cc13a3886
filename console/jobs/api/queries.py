"""Selecting jobs, and reading their attributes and totals."""

from collections.abc import Sequence
from typing import Annotated, Any

from django.http import HttpResponse
from ninja import Body, Router
from pydantic import Field

from caraway.language.values import constant
from console.common.json_values import encodable
from console.common.rest.auth import QUERY, ApiRequest
from console.common.rest.schemas import StateWord, Totals
from console.common.rest.wire import Cursor, Input, JsonValue, Key, Moment, Output, Rows, json_response
from console.jobs.warnings import warnings_for
from scheduler import waits
from scheduler.execution import user_logs
from scheduler.jobs import counts, queries
from scheduler.jobs.ads import whole_ad
from scheduler.jobs.selection import Scope, Selection
from scheduler.models import Job
from scheduler.models.jobs import job_label

router = Router(tags=["Jobs"])


class Selected(Input):
    """Ids and owners add up, and all else narrows."""

    ids: list[str] = []
    """Jobs such as `5.0`, and clusters such as `5`."""
    owners: list[str] = []
    mine: bool = False
    states: list[StateWord] = []
    """By JobStatus, as condor_q selects. For a state as pages show it, constrain `ShownState`."""
    submission: Key | None = None
    since: Moment | None = None
    until: Moment | None = None
    constraint: str = ""
    """A ClassAd expression."""
    scope: Scope = "queue"
    """`unfinished` is the queue, and the jobs that a throttle has yet to let into it."""
    pool: Annotated[str, Field(max_length=40)] = ""
    """`own`, `all`, or an attached pool. With none it is `own`, but ids and a submission reach any."""

    def selection(self) -> Selection:
        return Selection(**{name: getattr(self, name) for name in Selected.model_fields})


class JobQuery(Selected):
    columns: list[str] | None = None
    """Attributes or expressions. With null, whole ads."""
    raw: bool = False
    """Give each attribute's source text in place of its value."""
    newest_first: bool = False
    limit: Annotated[int, Field(ge=1)] = queries.MAX_ROWS
    """A page may hold fewer, or none, and still have a `next`."""
    cursor: Cursor = None


class JobDetails(Output):
    id: str
    state: StateWord
    failed: bool
    """It is completed, and did not succeed."""
    submission: int
    attributes: dict[str, JsonValue]
    warnings: list[str]
    """Such as that its files are not moving, or that its user log cannot be written."""


@router.post("/jobs/query", response=Rows, auth=QUERY)
def query_jobs(request: ApiRequest, query: Body[JobQuery] = JobQuery()) -> HttpResponse:  # noqa: B008
    """Rows of chosen expressions. Of another user's job, constraint and columns see only the summary."""
    rows, cursor = queries.page(
        request.user,
        query.selection(),
        query.columns,
        raw=query.raw,
        limit=query.limit,
        cursor=query.cursor,
        newest_first=query.newest_first,
    )
    waits.before_answering(user_logs.catch_up(request.user))
    return json_response({"rows": _json_rows(rows), "next": cursor})


def _json_rows(rows: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """Replace each row's key with its job's id. It goes by column, to convert only those that hold floats."""
    if not rows:
        return []
    keys, *columns = zip(*rows, strict=True)
    values = (map(encodable, column) if float in set(map(type, column)) else column for column in columns)
    return list(zip(map(job_label, keys), *values, strict=True))


@router.post("/jobs/totals", response=Totals, auth=QUERY)
def count_jobs(request: ApiRequest, selected: Body[Selected] = Selected()) -> dict[str, int]:  # noqa: B008
    """Counts by JobStatus, as condor_q gives them. They include DAGs' controllers."""
    return queries.totals(request.user, selected.selection())


@router.get("/jobs/{job_id}", response=JobDetails)
def get_job(request: ApiRequest, job_id: str) -> HttpResponse:
    """A job of the queue or of history, with all its attributes."""
    return job_details(request, queries.controlled_job(request.user, job_id))


def job_details(request: ApiRequest, job: Job) -> HttpResponse:
    waits.before_answering(user_logs.catch_up(request.user))
    attributes = {name: encodable(constant(text)) for name, text in whole_ad(job).items()}
    state = counts.total_for(job.state, job.deadline)
    facts = {"id": job.label, "state": state, "failed": job.failed, "submission": job.submission_id}
    return json_response(facts | {"attributes": attributes, "warnings": warnings_for(job)})
