"""Why jobs wait, users' priorities, and whether machines take jobs."""

from typing import Annotated, Any, Literal

from ninja import Body, Router
from pydantic import Field

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Key, Moment, Output, PoolName
from console.common.submissions import find_submission
from scheduler import signals
from scheduler.config import knobs
from scheduler.jobs.selection import find_job
from scheduler.models import Machine
from scheduler.negotiation import accountant, drains, why
from scheduler.negotiation.planner.plan import Cause
from scheduler.negotiation.why.contention import Holder
from scheduler.negotiation.why.fixes import Fix
from scheduler.operations.config.priorities import set_priority
from scheduler.remote import sources

router = Router(tags=["Negotiation"])

Amount = Annotated[float, Field(ge=0, le=1e15)]


class Why(Output):
    cause: Cause
    title: str
    sentence: str
    hopeless: bool
    """Waiting will not help: the job or the pool has to change."""
    survey: why.Survey | None
    holders: list[Holder]
    """Who has what it waits for."""
    fix: Fix | None
    """One change that would let it run. Send its attributes to the job's edit action."""
    due_at: Moment | None
    passed_since: Moment | None
    subject: str
    """The limit, group, submitter, machine or resource that the cause is about."""


class WaitingJobs(Output):
    cause: Cause
    title: str
    count: int
    job: Annotated[str, Field(validation_alias="job_label")]
    """The first of them, which the sentence is about."""
    sentence: str
    hopeless: bool


class Causes(Output):
    causes: list[WaitingJobs]


class GroupShare(Output):
    """In slot weight. Each figure covers its subgroups too."""

    name: str
    quota: float
    allotted: float
    used: float
    demand: float


class Priorities(Output):
    users: list[accountant.Priority]
    groups: list[GroupShare]


class PriorityChange(Input):
    """What is left out stays as it is, and null puts a setting back to its default."""

    submitter: Annotated[str, Field(min_length=1, max_length=400)]
    factor: Amount | None = None
    floor: Amount | None = None
    ceiling: Amount | None = None
    real: Amount | None = None


class UsageReset(Input):
    submitter: str | None
    """With null, everyone's."""


class TurnOff(Input):
    pace: Literal["peaceful", "graceful", "quick", "fast"] = "graceful"
    """Its jobs finish, retire, get their soft signal now, or are killed now."""
    reason: str = ""


class NewDrain(TurnOff):
    resume: bool = False
    """Take jobs again once it is empty."""


class MachineMode(Output):
    name: str
    mode: Literal["on", "draining", "off"]


class Done(Output):
    pass


@router.get("/jobs/{job_id}/why", response=Why)
def explain_job(request: ApiRequest, job_id: str) -> why.Explanation:
    """Why an idle job waits. For a job in any other state, 409."""
    job = find_job(job_id)
    return sources.of_job(job).explain(request.user, job)


@router.get("/submissions/{submission_id}/why", response=Causes)
def explain_submission(request: ApiRequest, submission_id: Key) -> dict[str, Any]:
    submission = find_submission(submission_id)
    return {"causes": sources.of_submission(submission).summarise_waiting(request.user, submission)}


@router.get("/priorities", response=Priorities)
def list_priorities(request: ApiRequest, pool: PoolName = "") -> dict[str, Any]:
    source = sources.named(pool)
    return {"users": source.priorities(), "groups": source.group_shares()}


def _without_domain(submitter: str) -> str:
    return submitter.removesuffix(f"@{knobs().text('UID_DOMAIN')}")


@router.post("/priorities", response=Done)
def change_priority(request: ApiRequest, change: PriorityChange) -> Done:
    """For admins."""
    name = _without_domain(change.submitter)
    set_priority(name, request.user, **change.model_dump(exclude_unset=True, exclude={"submitter", "real"}))
    if change.real is not None:
        accountant.set_real_priority(request.user, name, change.real)
    return Done()


@router.post("/priorities/reset", response=Done)
def reset_usage(request: ApiRequest, reset: UsageReset) -> Done:
    """For admins. Past usage stops counting against the submitter."""
    accountant.reset_usage(request.user, reset.submitter and _without_domain(reset.submitter))
    return Done()


@router.post("/reschedule", response=Done)
def reschedule(request: ApiRequest) -> Done:
    """Start a negotiation cycle now. Any change that matters starts one by itself."""
    signals.wake(signals.NEGOTIATE)
    return Done()


@router.post("/machines/{name}/drain", response=MachineMode)
def drain_machine(request: ApiRequest, name: str, terms: Body[NewDrain] = NewDrain()) -> Machine:  # noqa: B008
    """For operators, as are the three below."""
    return drains.drain(request.user, name, terms.pace, terms.reason, terms.resume)


@router.post("/machines/{name}/cancel-drain", response=MachineMode)
def cancel_machine_drain(request: ApiRequest, name: str) -> Machine:
    return drains.cancel_drain(request.user, name)


@router.post("/machines/{name}/off", response=MachineMode)
def turn_machine_off(request: ApiRequest, name: str, terms: Body[TurnOff] = TurnOff()) -> Machine:  # noqa: B008
    return drains.turn_off(request.user, name, terms.pace, terms.reason)


@router.post("/machines/{name}/on", response=MachineMode)
def turn_machine_on(request: ApiRequest, name: str) -> Machine:
    return drains.turn_on(request.user, name)
