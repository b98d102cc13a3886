"""The reason that is stored for a user's action. As in HTCondor, it ends with the user's name.

An attached pool adds the identity that acted there, so a mirrored job's reason may end with two names.
The first is then who asked.
"""

from __future__ import annotations

import re

from django.db.models import Q

_ANYONE = r"\(by user ([^\s()]{1,150})\)"
_LAST = re.compile(rf"{_ANYONE}$")
_LAST_TWO = re.compile(rf"{_ANYONE} {_ANYONE}$")


def signature(username: str) -> str:
    return f"(by user {username})"


def user_of(reason: str, *, mirrored: bool) -> str:
    """Who asked for the action, or "" if the reason does not say."""
    two_names = _LAST_TWO.search(reason) if mirrored else None
    found = two_names or _LAST.search(reason)
    return found[1] if found else ""


def held_by(username: str, *, mirrored: bool) -> Q:
    """The jobs for whose hold's reason `user_of` gives this name."""
    is_last = Q(hold_reason__endswith=signature(username))
    if not mirrored:
        return is_last
    is_first_of_two = Q(hold_reason__regex=rf"{re.escape(signature(username))} {_ANYONE}$")
    return is_first_of_two | (is_last & ~Q(hold_reason__regex=_LAST_TWO.pattern))
