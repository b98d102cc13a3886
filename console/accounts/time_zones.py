"""Each user's own time zone."""

from __future__ import annotations

import zoneinfo
from collections.abc import Callable
from functools import cache

from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from scheduler.errors import BadInput
from scheduler.models import User


@cache
def zone_names() -> list[str]:
    return sorted(zoneinfo.available_timezones() - {"localtime", "Factory"})


def set_time_zone(user: User, name: str) -> None:
    """An empty name means the pool's."""
    if name and name not in zone_names():
        raise BadInput(f"{name[:64]!r} is not a time zone such as Europe/Paris or UTC.")
    user.time_zone = name
    user.save(update_fields=["time_zone"])


def in_zone_of(user: object) -> timezone.override:
    """A context in which times are shown as this user has asked."""
    name = user.time_zone if isinstance(user, User) else ""
    return timezone.override(name if name and name in zone_names() else None)


def own_time_zone(
    get_response: Callable[[HttpRequest], HttpResponseBase],
) -> Callable[[HttpRequest], HttpResponseBase]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        with in_zone_of(request.user):
            return get_response(request)

    return middleware
