"""Keys for EC2, and attached HTCondor pools."""

from typing import Any

from ninja import Router, Status

from console.api.auth import ApiRequest
from console.api.wire import Input, Moment, Output
from scheduler.grid import keys

router = Router(tags=["Grid"])


class Ec2Keys(Input):
    access_key_id: str
    secret_access_key: str


class SavedKeys(Output):
    saved_at: Moment | None
    """Null if there are none. The keys themselves are never given out."""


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
