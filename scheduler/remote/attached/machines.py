"""An attached pool's machines and slots, in the forms that this pool's pages and REST routes take."""

from __future__ import annotations

from collections import Counter

from caraway.language.values import Ad, quote
from scheduler.execution.occupancy import Occupancy, Status
from scheduler.models import AttachedPool, Job, Machine, RemoteSlot, State
from scheduler.models.jobs import ACTIVE, FIRST_MIRRORED_KEY, JobQuerySet


def running_jobs(pool: AttachedPool) -> JobQuerySet:
    return Job.objects.of_pool(pool).filter(id__gte=FIRST_MIRRORED_KEY, state__in=ACTIVE)


def occupancies(pool: AttachedPool, containing: str) -> list[Occupancy]:
    """The machines whose names contain the text, in order of name."""
    machines: dict[str, Occupancy] = {}
    claims = Counter[str]()
    for slot in pool.slots.filter(machine__icontains=containing).defer("ad").order_by("machine", "id"):
        if slot.machine not in machines:
            machines[slot.machine] = Occupancy(_machine_of(pool, slot), _status_of(pool, slot))
        _add_slot(machines[slot.machine], slot)
        claims[slot.machine] += slot.jobs
    for host, state, owner in running_jobs(pool).values_list("host", "state", "owner__username"):
        name = host.rpartition("@")[2]
        if claims[name]:
            claims[name] -= 1
            order = "suspend" if state == State.SUSPENDED else "run"
            machines[name].runs[order, owner] += 1
    for name, count in claims.items():
        if count:  # jobs that flocked there from another pool's schedd
            machines[name].runs["run", "others"] += count
    return list(machines.values())


def _machine_of(pool: AttachedPool, slot: RemoteSlot) -> Machine:
    """A record that is never saved. It counts as connected, so totals keep what the collector last listed."""
    return Machine(id=slot.id, name=slot.machine, last_contact=pool.heard_at, connection="mirror")


def _status_of(pool: AttachedPool, slot: RemoteSlot) -> Status:
    if pool.trouble:
        return "unreachable"
    return "draining" if slot.state == "Drained" else "online"


def _add_slot(machine: Occupancy, slot: RemoteSlot) -> None:
    machine.cpus += slot.cpus
    machine.used_cpus += slot.used_cpus
    machine.memory_mb += slot.memory_mb
    machine.used_memory_mb += slot.used_memory_mb
    if slot.partitionable:
        machine.room += slot.cpus - slot.used_cpus
    elif not slot.jobs:
        machine.room += 1


def slot_ad(slot: RemoteSlot) -> Ad:
    """The ad as condor_status would show it: a partitionable slot has only what is left of it."""
    cpus = slot.cpus
    memory_mb = slot.memory_mb
    if slot.partitionable:
        cpus -= slot.used_cpus
        memory_mb -= slot.used_memory_mb
    return {**slot.ad, "State": quote(slot.state), "Cpus": str(cpus), "Memory": str(memory_mb)}
