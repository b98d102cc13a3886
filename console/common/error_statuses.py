"""Which HTTP status answers which error."""

from caraway.errors import BadInput, CarawayError, Conflict, NotAllowed, NotFound
from caraway.protocol.multiplexing import StreamBroken, TooManyStreams
from console.common.rate_limit import TooManyRequests
from scheduler.files.agent_requests import MachineAway
from scheduler.files.spool import SpoolFull, TooLarge
from scheduler.operations.entry import SignedOut

API_PREFIX = "/api/v1/"
"""Under this path an error is JSON. Elsewhere it is a page."""
DATABASE_AWAY = "The server cannot use its database just now. Running jobs go on. Try again shortly."


class NotSignedIn(CarawayError):
    """The request has no usable token."""


STATUSES: dict[type[CarawayError], int] = {
    BadInput: 400,
    NotSignedIn: 401,
    SignedOut: 401,
    NotAllowed: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    TooManyRequests: 429,
    TooManyStreams: 429,
    MachineAway: 503,
    StreamBroken: 503,
    SpoolFull: 507,
}


def status_of(error: Exception) -> int:
    return next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 400)
