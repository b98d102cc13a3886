"""Reading jobs, and acting on them."""

from typing import Annotated, Any, Literal

from django.http import HttpResponse
from ninja import Body, Router
from pydantic import Field

from caraway.errors import BadInput
from caraway.language.values import constant
from console.common.json_values import encodable
from console.common.rest.auth import QUERY, ApiRequest
from console.common.rest.wire import Cursor, Input, JsonValue, Key, Moment, Output, Rows, json_response
from console.jobs.problems import warnings_for
from scheduler import waits
from scheduler.execution import user_logs
from scheduler.jobs import queries
from scheduler.jobs.ads import whole_ad
from scheduler.jobs.selection import Scope, Selection
from scheduler.models import Job
from scheduler.models.jobs import job_label
from scheduler.operations import actions
from scheduler.operations.actions import Action

router = Router(tags=["Jobs"])

StateWord = Literal["idle", "running", "suspended", "held", "completed", "removed", "unknown"]


class Selected(Input):
    """Ids and owners add up, and all else narrows."""

    ids: list[str] = []
    """Jobs such as `5.0`, and clusters such as `5`."""
    owners: list[str] = []
    mine: bool = False
    states: list[StateWord] = []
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


class Details(Input):
    reason: str = ""
    subcode: int = 0
    """For hold."""
    attributes: dict[str, str] = {}
    """For edit, or for release to set first. Each is ClassAd text, so a string needs its quotes."""
    set: int | None = None
    """For priority: the new one."""
    add: int = 0
    """For priority: the change."""
    fast: bool = False
    """For vacate: kill at once."""
    take_over: bool = False
    """For hold: make a hold by a policy or a fault your own, so that no policy lifts it."""

    def request(self, action: Action) -> actions.Request:
        return actions.Request(action, **{name: getattr(self, name) for name in Details.model_fields})


class BulkAction(Selected, Details):
    scope: Scope = "unfinished"
    all: bool = False
    """Needed where nothing else narrows the selection, so that an empty list of ids cannot mean every job."""

    def names_nothing(self) -> bool:
        """A list of ids or of owners that has come out empty must not leave the other fields to select.

        A body with both lists empty spells out the defaults, as generated clients do.
        """
        if len(self.model_fields_set & {"ids", "owners"}) == 1 and not (self.ids or self.owners):
            return True
        return self.selection() == Selection([], [], states=[], scope=self.scope, pool=self.pool)


class Totals(Output):
    idle: int
    running: int
    suspended: int
    held: int
    completed: int
    removed: int
    unknown: Annotated[int, Field(exclude_if=lambda count: not count)] = 0
    """Jobs of an attached pool whose history does not say how they ended. Left out if there are none."""


class Outcome(Output):
    matched: int
    changed: int
    skipped: dict[str, int]
    """How many were left alone, by cause."""


class JobDetails(Output):
    id: str
    state: StateWord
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
    keys, *columns = zip(*rows, strict=True) if rows else [()]
    values = (map(encodable, column) if float in set(map(type, column)) else column for column in columns)
    return json_response({"rows": list(zip(map(job_label, keys), *values, strict=True)), "next": cursor})


@router.post("/jobs/totals", response=Totals, auth=QUERY)
def count_jobs(request: ApiRequest, selected: Body[Selected] = Selected()) -> dict[str, int]:  # noqa: B008
    return queries.totals(request.user, selected.selection())


@router.post("/jobs/actions/{action}", response=Outcome)
def act_on_jobs(
    request: ApiRequest,
    action: Action,
    body: Body[BulkAction] = BulkAction(),  # noqa: B008
) -> actions.Outcome:
    """Act on every selected job that you control and whose state allows it."""
    if request.GET:
        raise BadInput("Give the selection in the body, not in the address.")
    if not body.all and body.names_nothing():
        raise BadInput('Nothing is selected. Give ids, owners or a constraint, or say "all": true.')
    outcome = actions.act(request.user, body.request(action), body.selection())
    waits.before_answering(user_logs.catch_up(request.user))
    return outcome


@router.get("/jobs/{job_id}", response=JobDetails)
def get_job(request: ApiRequest, job_id: str) -> HttpResponse:
    """A job of the queue or of history, with all its attributes."""
    return _described(request, queries.controlled_job(request.user, job_id))


def _described(request: ApiRequest, job: Job) -> HttpResponse:
    waits.before_answering(user_logs.catch_up(request.user))
    attributes = {name: encodable(constant(text)) for name, text in whole_ad(job).items()}
    facts = {"id": job.label, "state": job.state_word, "submission": job.submission_id}
    return json_response(facts | {"attributes": attributes, "warnings": warnings_for(job)})


def _add_action(action: Action) -> None:
    """A path for each action, where one pattern would hide the paths that other routers add under a job."""

    @router.post(
        f"/jobs/{{job_id}}/{action}",
        response=JobDetails,
        operation_id=f"{action}_job",
        url_name=f"{action}_job",
        summary=f"{action.capitalize()} Job",
    )
    def act_on_job(request: ApiRequest, job_id: str, details: Body[Details] = Details()) -> Any:  # noqa: B008
        """Answers with the job as it now is, or with 409 if its state forbids this."""
        return _described(request, actions.act_on_job(request.user, details.request(action), job_id))


for _action in Action:
    _add_action(_action)
