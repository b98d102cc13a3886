"""Acting on one job, or on a selection of jobs."""

from typing import Any

from ninja import Body, Router

from caraway.errors import BadInput
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Output
from console.jobs.api.queries import JobDetails, Selected, job_details
from scheduler import waits
from scheduler.execution import user_logs
from scheduler.jobs.selection import Scope, Selection
from scheduler.operations import actions, progress
from scheduler.operations.actions import Action

router = Router(tags=["Jobs"])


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
        """Whether the body selects nothing in particular, and so would act on every job.

        A list of ids or of owners that was sent empty counts as that, whatever the other fields say. Both
        lists sent empty do not, since generated clients spell out the defaults.
        """
        if len(self.model_fields_set & {"ids", "owners"}) == 1 and not (self.ids or self.owners):
            return True
        return self.selection() == Selection([], [], states=[], scope=self.scope, pool=self.pool)


class Outcome(Output):
    matched: int
    changed: int
    skipped: dict[str, int]
    """How many were left alone, by cause."""


@router.post("/jobs/actions/{action}", response=Outcome)
def act_on_jobs(
    request: ApiRequest,
    action: Action,
    body: Body[BulkAction] = BulkAction(),  # noqa: B008
) -> progress.Outcome:
    """Act on every selected job that you control and whose state allows it."""
    if request.GET:
        raise BadInput("Give the selection in the body, not in the address.")
    if not body.all and body.names_nothing():
        raise BadInput('Nothing is selected. Give ids, owners or a constraint, or say "all": true.')
    outcome = actions.act(request.user, body.request(action), body.selection())
    waits.before_answering(user_logs.catch_up(request.user))
    return outcome


def _add_action(action: Action) -> None:
    """Add a route for one action. A pattern for them all would hide the other routes under a job."""

    @router.post(
        f"/jobs/{{job_id}}/{action}",
        response=JobDetails,
        operation_id=f"{action}_job",
        url_name=f"{action}_job",
        summary=f"{action.capitalize()} Job",
    )
    def act_on_job(request: ApiRequest, job_id: str, details: Body[Details] = Details()) -> Any:  # noqa: B008
        """Answers with the job as it now is, or with 409 if its state forbids this."""
        return job_details(request, actions.act_on_job(request.user, details.request(action), job_id))


for _action in Action:
    _add_action(_action)
