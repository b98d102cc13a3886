"""Groups, limits, cycles and usage: what the Fair share pages show."""

from typing import Any

from ninja import Router

from caraway.errors import BadInput
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Limit, Moment, Output, PoolName
from scheduler.models import NegotiationCycle
from scheduler.models.usage import PERIOD
from scheduler.remote import sources

router = Router(tags=["Sharing"])


class GroupStanding(Output):
    """Amounts are in slot weight, and include the subgroups'. `<none>` is the whole pool."""

    name: str
    quota: float
    share: float
    used: float
    waiting: float
    """What its idle jobs ask for, whatever keeps them waiting."""
    idle_jobs: int


class Groups(Output):
    groups: list[GroupStanding]


class LimitHolder(Output):
    submitter: str
    jobs: int
    amount: float


class LimitStanding(Output):
    name: str
    size: float
    used: float
    holders: list[LimitHolder]


class Limits(Output):
    limits: list[LimitStanding]


class Cycle(Output):
    started_at: Moment
    seconds: float
    matches: int
    evictions: int
    refusals: dict[str, int]
    """Jobs left waiting, for each cause."""


class Cycles(Output):
    cycles: list[Cycle]


class UsageLine(Output):
    user: str
    group: str
    core_hours: float


class Usage(Output):
    since: Moment
    until: Moment
    """Both as asked, widened to quarters of an hour."""
    usage: list[UsageLine]


@router.get("/groups", response=Groups)
def list_groups(request: ApiRequest, pool: PoolName = "") -> dict[str, Any]:
    return {"groups": sources.named(pool).groups()}


@router.get("/limits", response=Limits)
def list_limits(request: ApiRequest, pool: PoolName = "") -> dict[str, Any]:
    return {"limits": sources.named(pool).limits()}


@router.get("/cycles", response=Cycles)
def list_cycles(request: ApiRequest, limit: Limit = 50) -> dict[str, Any]:
    """The latest that decided something, newest first."""
    return {"cycles": list(NegotiationCycle.objects.defer("shares")[:limit])}


@router.get("/usage", response=Usage)
def get_usage(request: ApiRequest, since: Moment, until: Moment, pool: PoolName = "") -> dict[str, Any]:
    if not 0 <= since <= until < 2**40:
        raise BadInput("since and until are seconds since the epoch, and since must come first.")
    since -= since % PERIOD  # round down
    until += -until % PERIOD  # round up
    return {"since": since, "until": until, "usage": sources.named(pool).usage_report(since, until)}
