"""Listing, making and revoking the caller's tokens."""

from typing import Any

from ninja import Router, Status

from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Key, Moment, Output
from scheduler.accounts import tokens

router = Router(tags=["Account"])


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
