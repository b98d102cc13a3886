"""Making and revoking one's own API tokens, for the Account page and REST alike."""

from __future__ import annotations

import time

from scheduler.errors import BadInput, Conflict, NotFound
from scheduler.models import Token, User
from scheduler.models.accounts import TokenQuerySet

MAX_NAME = 100
MAX_TOKENS = 200
MAX_DAYS = 3650


def tokens_of(user: User) -> TokenQuerySet:
    """Expired ones too, so that their owner can see why a script has stopped."""
    return Token.objects.filter(user=user, revoked_at=None).order_by("-id")


def make_token(
    user: User, name: str, days: float | None, read_only: bool, parent: Token | None = None
) -> tuple[Token, str]:
    """The token and its secret. One that is made with another token does not outlive that one's expiry."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise BadInput(f"A token needs a name of one line, with at most {MAX_NAME} characters.")
    if days is not None and not 0 < days <= MAX_DAYS:
        raise BadInput(f"A token may last for up to {MAX_DAYS:,} days, or have no expiry.")
    if tokens_of(user).count() >= MAX_TOKENS:
        raise Conflict(f"You have {MAX_TOKENS} tokens, which is the limit. Revoke one first.")
    ends = [days and time.time() + days * 86_400, parent and parent.expires_at]
    expires_at = min((end for end in ends if isinstance(end, float)), default=None)
    return Token.objects.issue(user=user, name=name, read_only=read_only, expires_at=expires_at)


def revoke_token(user: User, key: int) -> None:
    if not tokens_of(user).filter(id=key).update(revoked_at=time.time()):
        raise NotFound(f"You have no token {key}.")
