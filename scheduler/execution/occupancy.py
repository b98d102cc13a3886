"""What each machine offers and what is in use, in a few queries whatever the size of the pool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from django.db.models import Case, Count, F, Q, QuerySet, Sum, TextField, Value, When

from caraway.errors import NotFound
from scheduler.execution.faults import Fault, confirmed, fault_for
from scheduler.execution.kept_room import KeptRoom, rooms_of
from scheduler.models import Machine, Run, Slot

Status = Literal["online", "draining", "off", "set_aside", "unreachable", "lost", "stopped", "new", "removed"]
ACTIVITY = Case(
    When(order=Run.Order.RUN, not_before__gt=0, started_at=None, then=Value("wait")),
    default=F("order"),
    output_field=TextField(),
)
"""An open run's order, or `wait` for a deferred job's until its program starts."""
_MOST_LISTED = 500  # machines that a query names. For more, it is quicker to read the whole pool


def status_of(machine: Machine) -> Status:
    if machine.connected:
        if machine.mode == Machine.Mode.DRAINING:
            return "draining"
        if machine.mode == Machine.Mode.OFF:
            return "off"
        return "set_aside" if fault_for(machine, None) else "online"
    if machine.removed_at:
        return "removed"
    if machine.lost:
        return "lost"
    if machine.last_contact is None:
        return "new"
    return "stopped" if machine.lease_ends_at is None else "unreachable"


@dataclass
class Occupancy:
    """What one machine offers, and how much of that its jobs hold, whether or not they keep it busy."""

    machine: Machine
    status: Status
    in_service: bool = True
    """Whether what its jobs leave free counts as part of the pool."""
    cpus: int = 0
    memory_mb: int = 0
    used_cpus: int = 0
    used_memory_mb: int = 0
    room: int = 0
    """How many more jobs could fit at most: one for each empty static slot, or spare core of the others."""
    interactive_room: KeptRoom = field(default_factory=KeptRoom)
    kept_spare: int = 0
    """How much of `room` only interactive jobs may take."""
    runs: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The number of open runs, by their ACTIVITY and their owner's name."""
    cpus_by_owner: Counter[str] = field(default_factory=Counter)

    @property
    def jobs(self) -> int:
        return self.runs.total()

    @property
    def faults(self) -> list[Fault]:
        return confirmed(self.machine)


@dataclass
class PoolOccupancy:
    """The sums over several machines. No more is in use than there is."""

    cpus: int = 0
    memory_mb: int = 0
    used_cpus: int = 0
    used_memory_mb: int = 0
    jobs: int = 0
    cpus_out_of_service: int = 0
    interactive_room: KeptRoom = field(default_factory=KeptRoom)
    cpus_by_owner: Counter[str] = field(default_factory=Counter)


def summed(machines: Iterable[Occupancy]) -> PoolOccupancy:
    """A machine that is out of service adds only what its jobs still hold."""
    pool = PoolOccupancy()
    for entry in machines:
        pool.cpus += entry.cpus if entry.in_service else entry.used_cpus
        pool.memory_mb += entry.memory_mb if entry.in_service else entry.used_memory_mb
        pool.cpus_out_of_service += 0 if entry.in_service else entry.cpus - entry.used_cpus
        pool.used_cpus += entry.used_cpus
        pool.used_memory_mb += entry.used_memory_mb
        pool.jobs += entry.jobs
        pool.cpus_by_owner.update(entry.cpus_by_owner)
        if entry.interactive_room and entry.status == "online":
            pool.interactive_room.add(entry.interactive_room)
    return pool


def find_machine(name: str) -> Machine:
    # The database refuses some unprintable characters, and no name has any
    machine = Machine.objects.filter(name=name).first() if name.isprintable() else None
    if machine is None:
        raise NotFound(f"There is no machine named {name[:200]}.")
    return machine


def _unoccupied(machine: Machine) -> Occupancy:
    status = status_of(machine)
    return Occupancy(machine, status, in_service=status in ("online", "draining") and not machine.leaving)


def occupancies(machines: QuerySet[Machine]) -> list[Occupancy]:
    """One for each of `machines`, in their order."""
    by_machine = {it.id: _unoccupied(it) for it in machines.defer("hardware", "accounts")}
    on_these = Q(machine__in=by_machine) if len(by_machine) < _MOST_LISTED else Q()

    used_cpus = Counter[int]()  # by slot id
    used_memory_mb = Counter[int]()
    runs = Run.objects.open().filter(on_these, slot__isnull=False)
    groups = runs.values_list("machine", "slot", ACTIVITY, "auto_cluster__owner__username")
    totals = groups.annotate(Count("id"), Sum("cpus"), Sum("memory_mb"))
    for machine_id, slot_id, activity, owner, count, cpus, memory_mb in totals:
        if occupancy := by_machine.get(machine_id):
            occupancy.runs[activity, owner] += count
            occupancy.cpus_by_owner[owner] += cpus
            occupancy.used_cpus += cpus
            occupancy.used_memory_mb += memory_mb
            used_cpus[slot_id] += cpus
            used_memory_mb[slot_id] += memory_mb

    slots = Slot.objects.filter(on_these, retired=False)
    rows = slots.values_list("id", "machine", "partitionable", "cpus", "memory_mb", "interactive_room")
    kept_rooms = rooms_of((row[0], row[-1]) for row in rows)
    for slot_id, machine_id, partitionable, cpus, memory_mb, _ in rows:
        if occupancy := by_machine.get(machine_id):
            occupancy.cpus += cpus
            occupancy.memory_mb += memory_mb
            if partitionable:
                spare = max(cpus - used_cpus[slot_id], 0) if used_memory_mb[slot_id] < memory_mb else 0
            else:
                spare = 0 if slot_id in used_cpus else 1
            occupancy.room += spare
            if kept := kept_rooms.get(slot_id):
                occupancy.interactive_room.add(kept)
                occupancy.kept_spare += min(spare, kept.unused["cpus"])

    for occupancy in by_machine.values():  # jobs keep what they were given when their machine shrinks
        occupancy.cpus = max(occupancy.cpus, occupancy.used_cpus)
        occupancy.memory_mb = max(occupancy.memory_mb, occupancy.used_memory_mb)
    return list(by_machine.values())
