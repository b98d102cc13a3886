"""REST routes for the attached HTCondor pools, and for a user's EC2 keys."""

from typing import Any

from ninja import Router, Status

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Moment, Output
from scheduler.accounts import keys
from scheduler.models import PoolOwner
from scheduler.remote.attached import health

router = Router(tags=["Grid"])


class Ec2Keys(Input):
    access_key_id: str
    secret_access_key: str


class SavedKeys(Output):
    saved_at: Moment | None
    """Null if there are none. The keys themselves are never given out."""


class Freshness(Output):
    heard_at: Moment | None
    trouble: str
    """Why it could not be read at the last try."""
    is_stale: bool
    """What is shown of it dates from `heard_at`."""


class Schedd(Freshness):
    name: str


class AttachedPool(Freshness):
    name: str
    mirrored: bool
    owner: str | None
    """Whom you are mapped to there."""
    schedds: list[Schedd]


class AttachedPools(Output):
    pools: list[AttachedPool]


@router.get("/pools", response=AttachedPools)
def list_pools(request: ApiRequest) -> dict[str, Any]:
    """The attached HTCondor pools, and how fresh their data is."""
    owners = dict(PoolOwner.objects.filter(user=request.user).values_list("pool__name", "name"))
    pools: dict[str, dict[str, Any]] = {}
    for daemon in health.read_daemons():
        entry = {name: getattr(daemon, name) for name in Freshness.model_fields}
        if daemon.schedd:
            pools[daemon.pool]["schedds"].append(entry | {"name": daemon.schedd})
        else:
            pools[daemon.pool] = entry | {
                "name": daemon.pool,
                "mirrored": daemon.mirrored,
                "owner": owners.get(daemon.pool),
                "schedds": [],
            }
    return {"pools": list(pools.values())}


@router.get("/account/ec2-keys", response=SavedKeys)
def get_ec2_keys(request: ApiRequest) -> dict[str, Any]:
    return {"saved_at": keys.saved_at(request.user)}


@router.put("/account/ec2-keys", response=SavedKeys)
def save_ec2_keys(request: ApiRequest, new: Ec2Keys) -> dict[str, Any]:
    """For your EC2 jobs that name no key files."""
    keys.save_ec2(request.user, new.access_key_id, new.secret_access_key)
    return {"saved_at": keys.saved_at(request.user)}


@router.delete("/account/ec2-keys", response={204: None})
def forget_ec2_keys(request: ApiRequest) -> Status[None]:
    keys.forget_ec2(request.user)
    return Status(204, None)
