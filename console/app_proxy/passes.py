"""How a browser proves to the apps' origin that it is signed in to the console.

1. The apps' origin puts a random nonce in a cookie, and sends the browser to the console with it.
2. The console lets the job's owner in, and sends the browser back with a ticket that names the nonce.
3. The apps' origin exchanges the ticket for a pass, which is a cookie that stands for the console's session.

A ticket works once, and only beside its nonce. So it is of no use to whoever finds it, and nobody can have
their own app shown to another user by sending a link. Both are encrypted, since they hold the session's key.
"""

from __future__ import annotations

import hashlib
import re
import secrets
import time
from contextlib import suppress
from typing import TypeVar

import msgspec
from django.core.cache import cache
from django.utils.crypto import constant_time_compare
from redis import RedisError

from caraway.errors import CarawayError, NotAllowed
from scheduler.accounts import keys

NONCE_FORM = re.compile(r"[0-9a-f]{32}")
TICKET_SECONDS = 60
MOST_RUNS = 50  # in a pass, which must fit in a cookie


class Pass(msgspec.Struct, frozen=True, tag=True, array_like=True):
    user_id: int
    session_key: str
    runs: tuple[int, ...]
    """Those that the console has let this browser into, and has recorded an event for."""
    console: str
    """The origin at which this browser has the console."""


class Ticket(msgspec.Struct, frozen=True, tag=True, array_like=True):
    grants: Pass
    nonce: str
    path: str
    """Where the browser goes next."""
    issued_at: float


class Greeting(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """The console's word to the apps' origin that a browser wants a nonce, and where to take it."""

    console: str
    label: str
    path: str


Sealed = TypeVar("Sealed", Pass, Ticket, Greeting)


def seal(content: Pass | Ticket | Greeting) -> str:
    """Text that is safe in a cookie and in a URL."""
    return keys.seal(msgspec.json.encode(content).decode()).rstrip("=")


def unseal(text: str, kind: type[Sealed]) -> Sealed | None:
    try:
        return msgspec.json.decode(keys.unseal(text + "=" * (-len(text) % 4)), type=kind)
    except (CarawayError, msgspec.DecodeError, ValueError):
        return None


def nonce(held: str) -> str:
    """The browser keeps the one that it has, since another of its tabs may be opening an app too."""
    return held if NONCE_FORM.fullmatch(held) else secrets.token_hex(16)


def redeem(text: str, held_nonce: str, held: Pass | None) -> tuple[Pass, str]:
    """Exchange a ticket for the browser's new pass, and the path to go to. It may wait for Redis."""
    ticket = unseal(text, Ticket)
    if (
        ticket is None
        or not constant_time_compare(ticket.nonce, held_nonce)
        or abs(time.time() - ticket.issued_at) > TICKET_SECONDS
        or not _is_first_use(ticket)
    ):
        raise NotAllowed(
            "This link is used up, or was made for another browser. Open the app from the console again."
        )
    granted = ticket.grants
    earlier = held.runs if held and held.session_key == granted.session_key else ()
    runs = tuple(dict.fromkeys(granted.runs + earlier))[:MOST_RUNS]
    return msgspec.structs.replace(granted, runs=runs), ticket.path


def _is_first_use(ticket: Ticket) -> bool:
    key = f"app-ticket:{hashlib.sha256(msgspec.json.encode(ticket)).hexdigest()}"
    with suppress(RedisError):  # the nonce still keeps the ticket to its browser
        return cache.add(key, True, timeout=2 * TICKET_SECONDS)
    return True
