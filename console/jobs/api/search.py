"""Searching jobs by text, and sorting them by any attribute, as the Jobs page does."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from django.http import HttpResponse, QueryDict
from ninja import Body, Router
from pydantic import Field

from console.common.json_values import encodable
from console.common.rest.auth import QUERY, ApiRequest
from console.common.rest.schemas import StateWord
from console.common.rest.wire import Input, Key, PoolName, Rows, json_response
from console.jobs import search
from console.jobs.filters import JobFilter
from scheduler.models.jobs import job_label

router = Router(tags=["Jobs"])


class Search(Input):
    text: str = ""
    """Part of the name, owner, command, reason or machine, or several whole words of them, in any case."""
    sort: str = "-id"
    """`id`, any attribute, or a column of the page such as `job.run_time`, with `-` for descending."""
    state: StateWord | Literal["", "queue", "history", "failed"] = ""
    """`failed` is a part of `completed`, as in a submission's totals."""
    owner: str = ""
    submission: Key | None = None
    constraint: str = ""
    pool: PoolName = ""
    columns: list[str] = []
    """Attributes."""
    cursor: Annotated[str | None, Field(max_length=2000)] = None
    """The `next` of the page before."""


@router.post("/jobs/search", response=Rows, auth=QUERY)
def search_jobs(request: ApiRequest, body: Body[Search] = Search()) -> HttpResponse:  # noqa: B008
    """Fifty rows a page. While a long scan is under way, pages are empty and have a `next`."""
    fields = body.model_dump(exclude_none=True) | {"q": body.text, "columns": " ".join(body.columns)}
    job_filter = JobFilter.read(request.user, QueryDict(urlencode(fields)), failed_as_completed=True)
    position = search.PositionForm(QueryDict(body.cursor)).checked()
    found = search.find(job_filter, position["after"], search.Found.at(position))
    if found.cursor:
        step = {
            "after": position["after"] or "",
            "scan": found.cursor,
            "found": " ".join(map(str, found.keys)),
        }
        return json_response({"rows": [], "next": urlencode(step)})
    keys = found.keys[: search.PAGE]
    values = search.values_of(job_filter, keys, job_filter.columns)
    rows = [[job_label(key), *map(encodable, values.get(key, ()))] for key in keys]
    next_cursor = f"after={keys[-1]}" if len(found.keys) > len(keys) else None
    return json_response({"rows": rows, "next": next_cursor})
