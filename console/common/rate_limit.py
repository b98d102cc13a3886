"""A limit on how fast one user may make requests, so that a runaway script leaves room for others.

Each web process counts for itself, in memory: a count costs no query, and needs no Redis.
"""

from __future__ import annotations

import math
import threading
import time

from django.conf import settings
from django.http import HttpRequest

from caraway.errors import CarawayError
from scheduler.models import User

ASKED_AGAIN = "caraway.asked_again"
"""In the META of a request whose view the server calls again after a wait."""


class TooManyRequests(CarawayError):
    def __init__(self, limit: int, seconds: int) -> None:
        super().__init__(
            f"You have made more than {limit:,} requests in a minute, which is this pool's limit for one "
            f"user (CARAWAY_REQUESTS_PER_MINUTE). Try again in {seconds} s."
        )
        self.seconds = seconds


_lock = threading.Lock()
_paid_until: dict[int, float] = {}
"""By user id. Each request moves the time on by its share of a minute, up to a minute ahead of now."""


def count(request: HttpRequest, user: User) -> None:
    """Count a request, or raise TooManyRequests. Admins are exempt, so that they can stop the culprit."""
    limit = settings.REQUESTS_PER_MINUTE
    if user.is_superuser or not limit or ASKED_AGAIN in request.META:
        return
    with _lock:
        now = time.monotonic()
        debt = max(_paid_until.get(user.id, now) - now, 0) + 60 / limit
        if debt > 60:
            raise TooManyRequests(limit, math.ceil(debt - 60))
        _paid_until[user.id] = now + debt
