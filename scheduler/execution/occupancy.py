"""What each machine offers and what is in use, in three queries whatever the size of the pool."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from django.db.models import Count, QuerySet, Sum

from caraway.errors import NotFound
from scheduler.execution.faults import Fault, confirmed, fault_for
from scheduler.models import Machine, Run, Slot

Status = Literal["online", "draining", "off", "set_aside", "unreachable", "lost", "stopped", "new"]


def status_of(machine: Machine) -> Status:
    if machine.connected:
        modes: dict[str, Status] = {Machine.Mode.DRAINING: "draining", Machine.Mode.OFF: "off"}
        return modes.get(machine.mode, "set_aside" if fault_for(machine, None) else "online")
    if machine.lost:
        return "lost"
    if machine.last_contact is None:
        return "new"
    return "stopped" if machine.lease_ends_at is None else "unreachable"


@dataclass
class Occupancy:
    machine: Machine
    status: Status
    cpus: int = 0
    memory_mb: int = 0
    used_cpus: int = 0
    used_memory_mb: int = 0
    room: int = 0
    """How many more jobs could fit at most: one for each empty static slot, or spare core of the others."""
    runs: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many there are with each order and owner."""

    @property
    def jobs(self) -> int:
        return self.runs.total()

    @property
    def faults(self) -> list[Fault]:
        return confirmed(self.machine)


def find_machine(name: str) -> Machine:
    for machine in Machine.objects.filter(name=name) if name.isprintable() else ():
        return machine
    raise NotFound(f"There is no machine named {name[:200]}.")


def occupancies(machines: QuerySet[Machine]) -> list[Occupancy]:
    """In the order of `machines`."""
    found = {m.id: Occupancy(m, status_of(m)) for m in machines.defer("hardware", "accounts")}
    theirs = {"machine__in": found} if len(found) < 500 else {}
    taken: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
    for key, slot, order, owner, count, cpus, memory_mb in (
        Run.objects.open()
        .filter(slot__isnull=False, **theirs)
        .values_list("machine", "slot", "order", "auto_cluster__owner__username")
        .annotate(Count("id"), Sum("cpus"), Sum("memory_mb"))
    ):
        if entry := found.get(key):
            entry.runs[order, owner] += count
            entry.used_cpus += cpus
            entry.used_memory_mb += memory_mb
            taken[slot][0] += cpus
            taken[slot][1] += memory_mb
    slots = Slot.objects.filter(retired=False, **theirs)
    for slot, key, partitionable, cpus, memory_mb in slots.values_list(
        "id", "machine", "partitionable", "cpus", "memory_mb"
    ):
        if entry := found.get(key):
            entry.cpus += cpus
            entry.memory_mb += memory_mb
            if not partitionable:
                entry.room += slot not in taken
            elif taken[slot][1] < memory_mb:
                entry.room += max(cpus - taken[slot][0], 0)
    return list(found.values())
