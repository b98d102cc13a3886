"""Making and revoking the tokens of users and machines."""

from __future__ import annotations

import time

from django.db.models import QuerySet

from caraway.errors import BadInput, Conflict, NotAllowed, NotFound
from scheduler import db, signals
from scheduler.models import Machine, Token, User
from scheduler.models.accounts import TokenQuerySet

MAX_NAME = 100
MAX_TOKENS = 200
MAX_DAYS = 3650


def tokens_of(user: User) -> TokenQuerySet:
    """The user's tokens that are not revoked. Expired ones are included, to show why a script stopped."""
    return Token.objects.filter(user=user, revoked_at=None).order_by("-id")


def _expiry(days: float | None, parent: Token | None) -> float | None:
    limits = []
    if days is not None:
        limits.append(time.time() + days * 86_400)
    if parent and parent.expires_at is not None:
        limits.append(parent.expires_at)
    return min(limits, default=None)


def make_token(
    user: User | None,
    name: str,
    days: float | None,
    read_only: bool,
    parent: Token | None = None,
    machine: Machine | None = None,
) -> tuple[Token, str]:
    """Make a user's or a machine's token, and return it with its secret. It expires with its `parent`."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise BadInput(f"A token needs a name of one line, with at most {MAX_NAME} characters.")
    if days is not None and not 0 < days <= MAX_DAYS:
        raise BadInput(f"A token may last for up to {MAX_DAYS:,} days, or have no expiry.")
    expires_at = _expiry(days, parent)
    parent_id = parent and parent.pk  # None for the unsaved token that represents a browser session
    with db.writing():
        if parent_id and not Token.objects.usable().filter(id=parent_id).exists():
            raise NotAllowed("The token that asks for this one has just expired or been revoked.")
        if user and not User.objects.filter(id=user.id, is_active=True).exists():  # read again under the lock
            raise Conflict(f"{user} is disabled, and so can have no token.")
        if user and tokens_of(user).count() >= MAX_TOKENS:
            raise Conflict(f"{user} has {MAX_TOKENS} tokens, which is the limit. Revoke one first.")
        return Token.objects.issue(
            user=user,
            machine=machine,
            parent_id=parent_id,
            name=name,
            read_only=read_only,
            expires_at=expires_at,
        )


def revoke(chosen: QuerySet[Token]) -> int:
    """Revoke these and all that descend from them, and return how many that was."""
    count = 0
    now = time.time()
    with db.writing():
        while keys := list(chosen.filter(revoked_at=None).values_list("id", flat=True)):
            count += Token.objects.filter(id__in=keys).update(revoked_at=now)
            chosen = Token.objects.filter(parent__in=keys)
        if count:
            signals.announce(signals.TOKENS)
    return count


def revoke_token(user: User, key: int) -> None:
    if not revoke(tokens_of(user).filter(id=key)):
        raise NotFound(f"You have no token {key}.")
