"""The room that is kept for interactive jobs, and how much of it they use, for pages and REST."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from scheduler.config import Knobs, knobs
from scheduler.execution.room_rules import Admissions
from scheduler.models import Run


@dataclass
class KeptRoom:
    """Of a slot, a machine or the pool, by lower-case resource. False if nothing is kept."""

    kept: Counter[str] = field(default_factory=Counter)
    unused: Counter[str] = field(default_factory=Counter)

    def __bool__(self) -> bool:
        return bool(self.kept)

    def add(self, other: KeptRoom) -> None:
        self.kept.update(other.kept)
        self.unused.update(other.unused)

    @property
    def cpus(self) -> int:
        return self.kept["cpus"]

    @property
    def used_cpus(self) -> int:
        return self.cpus - self.unused["cpus"]


def jobs_per_owner(settings: Knobs) -> int:
    return math.ceil(settings.number("INTERACTIVE_ROOM_JOBS_PER_OWNER"))


def rooms_of(slots: Iterable[tuple[int, Mapping[str, int] | None]]) -> dict[int, KeptRoom]:
    """By slot, for those of these ids and `interactive_room`s that keep any. No query if none does."""
    rooms = {slot_id: KeptRoom(Counter(room), Counter(room)) for slot_id, room in slots if room}
    if not rooms:
        return rooms
    admissions = Admissions(jobs_per_owner(knobs()))
    runs = Run.objects.open().filter(
        slot__interactive_room__isnull=False, auto_cluster__ad__has_key="interactivejob"
    )
    columns = ("slot", "auto_cluster__ad", "cpus", "memory_mb", "disk_kb", "resources")
    for slot_id, ad, cpus, memory_mb, disk_kb, resources in runs.order_by("id").values_list(*columns):
        if admissions.admit(ad) and slot_id in rooms:
            rooms[slot_id].unused -= Counter(resources, cpus=cpus, memory=memory_mb, disk=disk_kb)
    return rooms
