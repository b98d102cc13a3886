"""The caller's own account and tokens."""

from typing import Any

from ninja import Router, Status

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Key, Moment, Output
from scheduler.accounts import time_zones, tokens
from scheduler.files import expiry, space
from scheduler.models import User

router = Router(tags=["Account"])


class Account(Output):
    username: str
    role: str
    unix_account: str
    time_zone: str
    """Empty for the pool's."""


class AccountChange(Input):
    time_zone: str


class SpoolUse(Output):
    used: int
    """Bytes of your uploads and outputs."""
    limit: float


class NewToken(Input):
    name: str
    days: float | None = 90
    """Until it expires, or null for never. It cannot outlast the token that asks for it."""
    read_only: bool = False


class TokenSummary(Output):
    id: int
    name: str
    read_only: bool
    created_at: Moment
    expires_at: Moment | None


class IssuedToken(TokenSummary):
    secret: str
    """Given this once, and not stored."""


class TokenList(Output):
    tokens: list[TokenSummary]


@router.get("/account", response=Account)
def get_account(request: ApiRequest) -> User:
    return request.user


@router.patch("/account", response=Account)
def change_account(request: ApiRequest, change: AccountChange) -> User:
    time_zones.set_time_zone(request.user, change.time_zone)
    return request.user


@router.get("/account/files", response=SpoolUse)
def get_spool_use(request: ApiRequest) -> SpoolUse:
    return SpoolUse(used=space.used_by(request.user.id), limit=space.limit())


@router.delete("/account/files", response={204: None})
def clear_spool(request: ApiRequest) -> Status[None]:
    """Delete the inputs and outputs of all your finished submissions."""
    expiry.discard_finished(request.user)
    return Status(204, None)


@router.get("/tokens", response=TokenList)
def list_tokens(request: ApiRequest) -> dict[str, Any]:
    return {"tokens": list(tokens.tokens_of(request.user))}


@router.post("/tokens", response={201: IssuedToken})
def make_token(request: ApiRequest, new: NewToken) -> Status[dict[str, Any]]:
    token, secret = tokens.make_token(request.user, new.name, new.days, new.read_only, parent=request.auth)
    return Status(201, dict(TokenSummary.model_validate(token), secret=secret))


@router.delete("/tokens/{token_id}", response={204: None})
def revoke_token(request: ApiRequest, token_id: Key) -> Status[None]:
    tokens.revoke_token(request.user, token_id)
    return Status(204, None)
