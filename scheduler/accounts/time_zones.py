"""Each user's own time zone."""

from __future__ import annotations

import zoneinfo
from functools import cache

from caraway.errors import BadInput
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
