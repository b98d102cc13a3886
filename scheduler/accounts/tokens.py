"""Making and revoking tokens, for the Account page, REST and the admin site alike."""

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
    """Expired ones too, so that their owner can see why a script has stopped."""
    return Token.objects.filter(user=user, revoked_at=None).order_by("-id")


def make_token(
    user: User | None,
    name: str,
    days: float | None,
    read_only: bool,
    parent: Token | None = None,
    machine: Machine | None = None,
) -> tuple[Token, str]:
    """A user's or a machine's token, and its secret. One that is made with another does not outlive it."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise BadInput(f"A token needs a name of one line, with at most {MAX_NAME} characters.")
    if days is not None and not 0 < days <= MAX_DAYS:
        raise BadInput(f"A token may last for up to {MAX_DAYS:,} days, or have no expiry.")
    ends = [days and time.time() + days * 86_400, parent and parent.expires_at]
    expires_at = min((end for end in ends if isinstance(end, float)), default=None)
    parent_id = parent and parent.pk  # the token that stands for a browser's sign-in has none
    with db.writing():
        if parent_id and not Token.objects.usable().filter(id=parent_id).exists():
            raise NotAllowed("The token that asks for this one has just expired or been revoked.")
        if user and not User.objects.filter(id=user.id, is_active=True).exists():  # perhaps only just now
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
    count, now = 0, time.time()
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
