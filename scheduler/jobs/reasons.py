"""The reason that is stored for a user's action. As in HTCondor, it ends with the user's name."""

from __future__ import annotations

import re

_SIGNATURE = re.compile(r"\(by user ([^\s()]{1,150})\)\Z")


def signature(username: str) -> str:
    return f"(by user {username})"


def user_of(reason: str) -> str:
    """Who asked for the action, or "" if the reason does not say."""
    found = _SIGNATURE.search(reason)
    return found[1] if found else ""
