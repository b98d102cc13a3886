"""Users' priorities, and starting a negotiation cycle."""

from typing import Annotated, Any

from ninja import Router
from pydantic import Field

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Output, PoolName
from scheduler import signals
from scheduler.config import knobs
from scheduler.negotiation import accountant
from scheduler.operations.config import priorities
from scheduler.remote import sources

router = Router(tags=["Negotiation"])

Amount = Annotated[float, Field(ge=0, le=1e15)]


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


class Done(Output):
    pass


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
    priorities.set_priority(
        name, request.user, **change.model_dump(exclude_unset=True, exclude={"submitter", "real"})
    )
    if change.real is not None:
        priorities.set_real_priority(request.user, name, change.real)
    return Done()


@router.post("/priorities/reset", response=Done)
def reset_usage(request: ApiRequest, reset: UsageReset) -> Done:
    """For admins. Past usage stops counting against the submitter."""
    priorities.reset_usage(request.user, reset.submitter and _without_domain(reset.submitter))
    return Done()


@router.post("/reschedule", response=Done)
def reschedule(request: ApiRequest) -> Done:
    """Start a negotiation cycle now. Any change that matters starts one by itself."""
    signals.wake(signals.NEGOTIATE)
    return Done()
