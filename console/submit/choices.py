"""What the Submit page offers a user: only what they can use, or what a job or a template has filled in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from console.live.pages import Context
from scheduler.accounts import charges, keys
from scheduler.models import ConcurrencyLimit, Slot, User
from scheduler.remote.grid import destinations

LIMITS_NAMED = 12


def offered_to(user: User, initial: Mapping[str, Any]) -> Context:
    """A filled-in choice that is closed to the user is shown all the same, so that the preview says why."""
    places = _with(destinations.open_to(user), initial.get("pool"))
    has_ec2_keys = keys.saved_at(user) is not None
    slots_with_gpus = Slot.objects.filter(retired=False, resources__gpus__gt=0)
    limits = list(ConcurrencyLimit.objects.order_by("name"))
    return {
        "places": places,
        "groups": _with(charges.groups_open_to(user), initial.get("group")),
        "limits": limits[:LIMITS_NAMED],
        "more_limits": len(limits[LIMITS_NAMED:]),
        "shows_gpus": bool(places or initial.get("gpus")) or slots_with_gpus.exists(),
        "has_ec2_keys": has_ec2_keys,
        "shows_ec2": has_ec2_keys or initial.get("mode") == "ec2",
    }


def _with(choices: list[str], chosen: str | None) -> list[str]:
    return [*choices, chosen] if chosen and chosen not in choices else choices
