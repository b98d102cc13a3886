"""A title for each cause, and the wording of amounts and lists."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from django.utils.text import get_text_list

from caraway.language.prose import counted, figure
from scheduler.negotiation.planner.plan import HOPELESS, Cause

TITLES = {
    Cause.NO_MACHINES: "The pool has no machines",
    Cause.TOO_LARGE: "No machine is large enough",
    Cause.REQUIREMENTS: "No machine meets the requirements",
    Cause.REFUSED: "The machines refuse",
    Cause.ACCOUNT: "No agent takes the owner's account",
    Cause.OVER_LIMIT: "Larger than a limit",
    Cause.OVER_QUOTA: "Larger than the group's quota",
    Cause.OVER_CEILING: "Larger than the user's ceiling",
    Cause.OVER_ROOM: "Needs room that is kept for interactive jobs",
    Cause.UNAVAILABLE: "Machines are off, draining or set aside",
    Cause.LIMIT: "A limit is used up",
    Cause.QUOTA: "The group is at its quota",
    Cause.CEILING: "The user is at their ceiling",
    Cause.RESERVED: "A machine is reserved",
    Cause.YIELDING: "Room is kept for another job",
    Cause.INTERACTIVE_ROOM: "What is free is kept for interactive jobs",
    Cause.ROOM_LIMIT: "The user has their share of the interactive room",
    Cause.PREEMPTING: "Other jobs are making way",
    Cause.FAIR_SHARE: "Others are ahead in fair share",
    Cause.BUSY: "Machines are busy",
    Cause.THROTTLED: "Kept back by a throttle",
    Cause.DEFERRED: "Not due yet",
    Cause.PREFETCHED: "In line on a machine",
    Cause.STOPPING: "The last run is stopping",
    Cause.ELSEWHERE: "Waiting outside this pool",
    Cause.PENDING: "About to be matched",
}


@dataclass(frozen=True)
class HasCause:
    """What the answers about one waiting job and about many have in common."""

    cause: Cause

    @property
    def title(self) -> str:
        return TITLES[self.cause]

    @property
    def hopeless(self) -> bool:
        return self.cause in HOPELESS


def amount(resource: str, number: float) -> str:
    """As in "2 cores" or "1.5 GB of memory"."""
    if resource in ("cpus", "gpus"):
        return counted(number, "core" if resource == "cpus" else "GPU")
    if resource not in ("memory", "disk"):
        return f"{figure(number)} {resource}"
    units = ["MB", "GB", "TB"] if resource == "memory" else ["KB", "MB", "GB", "TB"]
    while number >= 1024 and len(units) > 1:
        number /= 1024
        units.pop(0)
    return f"{figure(number)} {units[0]} of {resource}"


def amounts(resources: Mapping[str, float]) -> str:
    """As in "2 cores, 8 GB of memory and 1 GPU". Disk is left out."""
    names = sorted(resources.keys() - {"disk"}, key=lambda name: (name != "cpus", name != "memory", name))
    return listed((amount(name, resources[name]) for name in names if resources[name]), len(names))


def listed(items: Iterable[str], most: int = 3) -> str:
    """As in "a, b and c", or "a, b, c and 4 others"."""
    words = list(items)
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} others"]
    return str(get_text_list(words, "and"))
