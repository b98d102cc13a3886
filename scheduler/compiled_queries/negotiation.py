"""Queries that run for each negotiation cycle.

Needed by submit to start and the DAG chain in `benchmarks.race`.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from django.db.models import Count, Exists, Max, Min, QuerySet

from scheduler.db.compiler import CompiledExists, CompiledQuery
from scheduler.models import (
    AccountingGroup,
    ConcurrencyLimit,
    Drain,
    Job,
    Machine,
    PoolState,
    Reservation,
    Run,
    Slot,
    UserPriority,
)

SLOT_TERMS = ("cpus", "memory_mb", "disk_kb", "resources", "devices", "ad", "interactive_room")
"""The columns of a slot that a match depends on."""


@CompiledExists
def anything_to_review() -> QuerySet[PoolState]:
    """Whether a failed run has yet to be blamed on its job or its machine, or a machine has a fault."""
    undecided = Run.objects.filter(doubted=True)
    faulty = Machine.objects.filter(faults__isnull=False)
    return PoolState.objects.filter(Exists(undecided) | Exists(faulty))


@CompiledExists
def anything_to_plan() -> QuerySet[PoolState]:
    return PoolState.objects.filter(
        Exists(Job.objects.filter(auto_cluster__isnull=False))
        | Exists(Run.objects.prefetched())
        | Exists(Reservation.objects.all())
        | Exists(Drain.objects.under_way())
    )


@CompiledExists
def any_job_needs_auto_cluster(now: float) -> QuerySet[Job]:
    return Job.objects.unclustered().filter(due_at__lte=now)


@CompiledExists
def any_drain_resumes() -> QuerySet[Drain]:
    return Drain.objects.filter(resume=True)


@CompiledQuery
def all_machines() -> QuerySet[Machine]:
    return Machine.objects.order_by()


@CompiledQuery
def current_slots() -> QuerySet[Slot]:
    return Slot.objects.filter(retired=False)


@CompiledQuery
def open_slot_terms(ids: Collection[int]) -> QuerySet[Slot, tuple[Any, ...]]:
    """The id and the `SLOT_TERMS` of each of these slots that can take a job."""
    taking_jobs = Machine.objects.present().filter(mode=Machine.Mode.ON)
    slots = Slot.objects.filter(id__in=ids, retired=False, machine__in=taking_jobs)
    return slots.values_list("id", *SLOT_TERMS)


class SlotRun(NamedTuple):
    """What the planner needs to know of an open run."""

    id: int
    slot_id: int
    auto_cluster_id: int
    job_id: int
    job__priority: int
    order: str
    cpus: int
    memory_mb: int
    disk_kb: int
    resources: dict[str, float]
    limits: dict[str, float]
    group: str
    user: str
    weight: float
    machine_rank: float
    created_at: float


@CompiledQuery
def runs_on_slots() -> QuerySet[Run, tuple[Any, ...]]:
    """A `SlotRun`'s fields for each open run that has a slot."""
    return Run.objects.open().filter(slot__isnull=False).values_list(*SlotRun._fields)


@CompiledQuery
def waiting_batches() -> QuerySet[Job, tuple[Any, ...]]:
    """For each auto-cluster and job priority: how many jobs wait, and their first and last ids."""
    batches = Job.objects.waiting().order_by().values_list("auto_cluster", "priority")
    return batches.annotate(Count("id"), Min("id"), Max("id"))


@CompiledQuery
def state_entry_times(job_ids: Collection[int]) -> QuerySet[Job, tuple[int, float]]:
    return Job.objects.filter(id__in=job_ids).values_list("id", "entered_state_at")


@CompiledQuery
def all_groups() -> QuerySet[AccountingGroup]:
    return AccountingGroup.objects.order_by()


@CompiledQuery
def all_user_priorities() -> QuerySet[UserPriority]:
    return UserPriority.objects.all()


@CompiledQuery
def all_limits() -> QuerySet[ConcurrencyLimit, tuple[str, float, bool]]:
    return ConcurrencyLimit.objects.values_list("name", "size", "is_set_default")


@CompiledQuery
def all_reservations() -> QuerySet[Reservation, tuple[int, int, int, bool]]:
    return Reservation.objects.order_by("id").values_list("slot", "auto_cluster", "jobs", "preempting")
