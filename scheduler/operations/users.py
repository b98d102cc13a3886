"""Making and changing user accounts."""

from __future__ import annotations

from typing import Any, Literal

from django.core.exceptions import ValidationError

from caraway.errors import BadInput, Conflict, NotFound
from scheduler import db
from scheduler.accounts import access, tokens
from scheduler.models import User
from scheduler.operations.config.priorities import disambiguate_from_new_user

Role = Literal["user", "operator", "admin"]


def find(name: str) -> User:
    for user in User.objects.filter(username=name):
        return user
    raise NotFound(f"There is no user named {name[:150]}.")


def enrol(name: str, role: Role = "user", **fields: Any) -> User:
    """Make an account with no password yet. The caller has checked who asks."""
    user = User(username=name)
    user.set_unusable_password()
    with db.writing():
        if User.objects.filter(username__iexact=name).exists():
            raise Conflict(f"There is already a user named {name}.")
        _save(user, role, fields)
    return user


def change(by: User, name: str, role: Role | None = None, **fields: Any) -> User:
    access.require_admin(by)
    with db.writing():
        user = find(name)
        if user == by:
            refuse_lockout(role, fields.get("is_active", True))
        _save(user, role, fields)
    return user


def link(name: str, proxy_name: str) -> User:
    """Link an account to a name at the proxy, from the server's shell: an unlinked admin cannot sign in."""
    with db.writing():
        user = find(name)
        _save(user, None, {"proxy_name": proxy_name})
    return user


def refuse_lockout(role: Role | None, is_active: bool) -> None:
    """Refuse an admin's change that would demote or disable their own account. No role means no change."""
    if role not in (None, "admin") or not is_active:
        raise Conflict("You cannot lock yourself out. Another admin can do that.")


def give_role(user: User, role: Role | None) -> None:
    if role:
        user.is_superuser = role == "admin"
        user.is_operator = role == "operator"


def _save(user: User, role: Role | None, fields: dict[str, Any]) -> None:
    give_role(user, role)
    for name, value in fields.items():
        setattr(user, name, value)
    user.proxy_name = user.proxy_name.strip()
    try:
        user.clean_fields()
    except ValidationError as error:
        name, causes = min(error.message_dict.items())
        raise BadInput(f"{name}: {causes[0]}") from None
    if user.proxy_name:
        other = User.objects.filter(proxy_name=user.proxy_name).exclude(pk=user.pk).first()
        if other:
            raise Conflict(f"{user.proxy_name} at the proxy is already linked to the account {other}.")
    store(user)


def store(user: User) -> None:
    """Save a new or changed account.

    Disabling it ends its sessions and revokes its tokens. Changing its link to the proxy ends its sessions.
    """
    before = User.objects.filter(pk=user.pk).first()
    if before is None:
        disambiguate_from_new_user(user.username)
    elif before.is_active and not user.is_active:
        user.sign_outs += 1
        tokens.revoke(tokens.tokens_of(user))
    elif before.proxy_name not in ("", user.proxy_name):
        user.sign_outs += 1
    user.save()


def reset_password(by: User, user: User) -> None:
    """Invalidate the user's password, password links and sessions. Their tokens go on working."""
    access.require_admin(by)
    if user == by:
        raise Conflict("Change your own password on the Account page.")
    user.set_unusable_password()
    user.save(update_fields=["password"])
