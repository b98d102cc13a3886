"""Queries that run for each batch of an agent's reports.

Needed by the trivial jobs in `benchmarks.race`.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from django.db.models import QuerySet

from scheduler.db.compiler import CompiledQuery, PreparedQuery
from scheduler.models import AutoCluster, Event, Job, Run


@PreparedQuery
def waiting_jobs(auto_cluster_id: int) -> QuerySet[Job]:
    """In the order in which they are to start."""
    return Job.objects.waiting().filter(auto_cluster=auto_cluster_id)


@PreparedQuery
def valid_permits(
    auto_cluster_ids: Collection[int], now: float
) -> QuerySet[AutoCluster, tuple[int, Any, float, float]]:
    permitted = AutoCluster.objects.filter(id__in=auto_cluster_ids, handover_until__gt=now)
    return permitted.values_list("id", "handover_terms", "handover_until", "no_prefetch_until")


@PreparedQuery
def prefetched_runs(machine_id: int) -> QuerySet[Run, tuple[int, int, int]]:
    return Run.objects.prefetched().filter(machine=machine_id).values_list("slot_index", "position", "id")


@CompiledQuery
def taken_slot_indexes(machine_ids: Collection[int]) -> QuerySet[Run, tuple[int, int]]:
    return Run.objects.open().filter(machine__in=machine_ids).values_list("machine", "slot_index")


class RunOrder(NamedTuple):
    """The columns of a run that its agent's orders follow from. These sort in the order of sending."""

    position: int
    slot_index: int
    id: int
    order: str
    not_before: float
    checked_at: float | None
    discarded: bool


@PreparedQuery
def run_orders(machine_id: int, connection: str) -> QuerySet[Run, tuple[Any, ...]]:
    """A `RunOrder`'s fields for each unended run. There are none once a newer connection has taken over."""
    runs = Run.objects.unended().filter(machine=machine_id, machine__connection=connection)
    return runs.values_list(*RunOrder._fields)


@CompiledQuery
def events_to_log(machine_id: int, first_id: int) -> QuerySet[Event]:
    """The events that an access point writes to user logs, from this id on."""
    return Event.objects.filter(logged_by=machine_id, id__gte=first_id).order_by("id")
