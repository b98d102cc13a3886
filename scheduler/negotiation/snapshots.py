"""Reads the pool into a snapshot. Nothing here writes."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min

from caraway.language import classads
from caraway.language.submitters import GroupNames, SubmitterName
from caraway.language.values import literal, lowered
from scheduler import db, models
from scheduler.accounts.charges import charged_for
from scheduler.compiled_queries.negotiation import (
    SlotRun,
    all_groups,
    all_machines,
    all_reservations,
    current_slots,
    runs_on_slots,
    state_entry_times,
    waiting_batches,
)
from scheduler.config import Knobs, knobs
from scheduler.db import by_id
from scheduler.execution import faults
from scheduler.models.jobs import PROCS_PER_CLUSTER
from scheduler.negotiation.accountant import load_submitters
from scheduler.negotiation.configuration import groups_of, load_policy
from scheduler.negotiation.planner.preemption import PREEMPTION_ATTRIBUTES
from scheduler.negotiation.planner.snapshot import (
    AutoCluster,
    Availability,
    Batch,
    Policy,
    Reservation,
    Run,
    Slot,
    Snapshot,
)


@dataclass
class Machines:
    """The machines, with their slots and open runs."""

    rows: dict[int, models.Machine]
    slot_rows: dict[int, models.Slot]
    slots: list[Slot]

    @property
    def running_auto_clusters(self) -> set[int]:
        return {run.auto_cluster for slot in self.slots for run in slot.runs}

    @cached_property
    def _faults(self) -> list[tuple[str, faults.Fault]]:
        now = time.time()
        return [(it.name, fault) for it in self.rows.values() for fault in faults.in_force(it, now)]

    def with_avoided_machines(self, auto_cluster: AutoCluster, owner_id: int) -> AutoCluster:
        """Add the machines that its jobs have failed on, and those that are set aside for their owner.

        A job that is being retried may use a machine whose fault is not yet confirmed.
        """
        failed_on = faults.failed_on(auto_cluster.ad)
        avoids = dict.fromkeys(failed_on, "where it failed, so it waits to try another")
        for name, fault in self._faults:
            if fault.owner_id == owner_id and (fault.confirmed or not failed_on):
                avoids[name] = fault.summary
        return replace(auto_cluster, avoids=avoids) if avoids else auto_cluster

    def auto_cluster_for(self, ad: Mapping[str, str], owner: models.User) -> AutoCluster:
        """One with no jobs and no submitter, for asking which slots would match the ad."""
        auto_cluster = AutoCluster(0, SubmitterName("", ""), ad, account=owner.unix_account or None)
        return self.with_avoided_machines(auto_cluster, owner.id)

    def significant_attributes(self, policy: Policy) -> set[str]:
        """The job attributes that the slots and the negotiator's own expressions read."""
        texts = set().union(*(slot.ad.values() for slot in self.slots))
        texts |= {policy.pre_job_rank, policy.post_job_rank}
        texts |= {policy.preemption_requirements, policy.preemption_rank}
        texts.discard("")
        return set().union(*map(self._job_references, texts))

    def _job_references(self, text: str) -> set[str]:
        """A name with no scope is the job's only where a slot lacks it."""
        return {
            name
            for name in classads.target_references(text)
            if name not in classads.own_references(text)
            or f"target.{name}" in text.lower()
            or (name not in PREEMPTION_ATTRIBUTES and any(name not in slot.ad for slot in self.slots))
        }


def _amounts(cpus: int, memory_mb: int, disk_kb: int, resources: Mapping[str, float]) -> dict[str, float]:
    return {"cpus": cpus, "memory": memory_mb, "disk": disk_kb, **resources}


def _open_runs() -> dict[int, list[Run]]:
    """By slot."""
    runs = defaultdict(list)
    for row in map(SlotRun._make, runs_on_slots()):
        run = Run(
            id=row.id,
            auto_cluster=row.auto_cluster_id,
            submitter=SubmitterName(row.group, row.user),
            resources=_amounts(row.cpus, row.memory_mb, row.disk_kb, row.resources),
            weight=row.weight,
            limits=row.limits,
            machine_rank=row.machine_rank,
            started=row.created_at,
            start_order=(-row.job__priority, row.job_id),
            stopping=row.order in models.Run.STOPPING_ORDERS,
        )
        runs[row.slot_id].append(run)
    return runs


def _availability(
    row: models.Slot, machine: models.Machine, has_fault: bool, is_changing_layout: bool
) -> Availability:
    if row.retired:
        return Availability.RETIRED
    if machine.mode == models.Machine.Mode.OFF:
        return Availability.OFF
    if machine.leaving or not machine.connected:
        return Availability.AWAY
    if machine.mode != models.Machine.Mode.ON:
        return Availability.DRAINING
    if has_fault:
        return Availability.SET_ASIDE
    return Availability.DRAINING if is_changing_layout else Availability.OPEN


def _vacate_reason(drain: models.Drain | None) -> str:
    return drain.eviction_reason if drain and drain.pace != models.Drain.Pace.PEACEFUL else ""


def _fault_summary(machine: models.Machine) -> str:
    """Of the fault that sets the machine aside for everyone, if there is one."""
    fault = faults.fault_for(machine, None)
    return fault.summary if fault and fault.is_in_force(time.time()) else ""


def _drains(machines: Iterable[models.Machine]) -> dict[int, models.Drain]:
    """By machine."""
    closed = [machine.id for machine in machines if machine.mode != models.Machine.Mode.ON]
    if not closed:
        return {}
    return {drain.machine_id: drain for drain in models.Drain.objects.filter(machine__in=closed)}


def _free_slot_ad(row: models.Slot, machine: models.Machine) -> dict[str, str]:
    load = literal(float(machine.load))
    status = {"state": '"Unclaimed"', "activity": '"Idle"', "loadavg": load, "totalloadavg": load}
    return status | lowered(row.ad)


def load_machines(with_runs: bool = True) -> Machines:
    machines = {machine.id: machine for machine in all_machines()}
    drains = _drains(machines.values())
    runs = _open_runs() if with_runs else {}
    rows = {slot.id: slot for slot in current_slots()}
    retired_in_use = runs.keys() - rows.keys()
    rows |= by_id(models.Slot, retired_in_use)
    changing_layout = {rows[slot_id].machine_id for slot_id in retired_in_use}
    slots = []
    for slot_id, row in sorted(rows.items()):
        machine = machines.get(row.machine_id)
        if machine is None:  # it joined between the two queries
            continue
        fault = _fault_summary(machine)
        slot = Slot(
            id=slot_id,
            machine=machine.name,
            ad=_free_slot_ad(row, machine),
            total=_amounts(row.cpus, row.memory_mb, row.disk_kb, row.resources),
            partitionable=row.partitionable,
            runs=runs.get(slot_id, ()),
            availability=_availability(row, machine, bool(fault), machine.id in changing_layout),
            accounts=machine.reported_accounts if machine.accounts else None,
            vacate_reason=_vacate_reason(drains.get(machine.id)),
            fault=fault,
            room=row.interactive_room or {},
        )
        slots.append(slot)
    return Machines(machines, rows, slots)


def _batches(rows: Iterable[tuple[Any, ...]]) -> dict[int, list[Batch]]:
    """By auto-cluster, in start order."""
    by_auto_cluster = defaultdict(list)
    for auto_cluster_id, priority, *_, count, first_job, last_job in rows:
        by_auto_cluster[auto_cluster_id].append(Batch(count, priority, first_job, last_job))
    for batches in by_auto_cluster.values():
        batches.sort(key=lambda batch: batch.start_order(0))
    return by_auto_cluster


class _Span(NamedTuple):
    submitter: SubmitterName
    priority: int
    first_job: int
    last_job: int
    auto_cluster_id: int


def _interleaved(batches: Mapping[int, list[Batch]], submitters: Mapping[int, SubmitterName]) -> set[int]:
    """The auto-clusters whose clusters alternate with those of another auto-cluster of the same submitter.

    A batch takes its jobs' ids to be evenly spread, so these need a batch for each cluster to start in order.
    """
    spans = sorted(
        _Span(submitters[auto_cluster_id], batch.priority, batch.first_job, batch.last_job, auto_cluster_id)
        for auto_cluster_id, own_batches in batches.items()
        for batch in own_batches
    )
    found = set()
    for span, following in pairwise(spans):
        compete = span.submitter == following.submitter and span.priority == following.priority
        has_many_clusters = span.first_job // PROCS_PER_CLUSTER != span.last_job // PROCS_PER_CLUSTER
        if compete and has_many_clusters and following.first_job < span.last_job:
            found.add(span.auto_cluster_id)
    return found


@dataclass
class Queue:
    """The auto-clusters that have a waiting job or an open run."""

    rows: dict[int, models.AutoCluster]
    auto_clusters: list[AutoCluster]
    local: list[AutoCluster]
    """Those of the local universe, which need no slot."""
    groups: Sequence[models.AccountingGroup]


def load_queue(running: Iterable[int], groups: Sequence[models.AccountingGroup] | None = None) -> Queue:
    """`running` is the auto-clusters with open runs. A preview gives `groups` in place of the stored ones."""
    groups = all_groups() if groups is None else groups
    batches = _batches(waiting_batches())
    rows = by_id(models.AutoCluster, batches.keys() | running)
    owners = by_id(models.User, {row.owner_id for row in rows.values()})
    listed = GroupNames(group.name for group in groups)
    charged = {
        auto_cluster_id: charged_for(row.asked, owners[row.owner_id], listed)
        for auto_cluster_id, row in rows.items()
    }
    if interleaved := _interleaved(batches, charged):
        jobs = models.Job.objects.waiting().filter(auto_cluster__in=db.listed(interleaved)).order_by()
        by_cluster = jobs.values_list("auto_cluster", "priority", "cluster")
        batches |= _batches(by_cluster.annotate(Count("id"), Min("id"), Max("id")))
    next_jobs = [own_batches[0].first_job for own_batches in batches.values()]
    idle_since = dict(state_entry_times(next_jobs))
    queue = Queue(rows, auto_clusters=[], local=[], groups=groups)
    for auto_cluster_id, row in sorted(rows.items()):
        idle = batches.get(auto_cluster_id, ())
        auto_cluster = AutoCluster(
            id=auto_cluster_id,
            submitter=charged[auto_cluster_id],
            ad=row.ad,
            idle=idle,
            account=owners[row.owner_id].unix_account or None,
            waiting_since=idle_since.get(idle[0].first_job, 0) if idle else 0,
            passed_since=(row.refusal or {}).get("passed_since"),
        )
        if row.local_to_id:
            queue.local.append(auto_cluster)
        else:
            queue.auto_clusters.append(auto_cluster)
    return queue


def mischarged(machines: Machines, queue: Queue) -> list[AutoCluster]:
    """The auto-clusters with a run that began under another submitter, before a group or a role changed."""
    charged_at_start = {(run.auto_cluster, run.submitter) for slot in machines.slots for run in slot.runs}
    auto_clusters = {auto_cluster.id: auto_cluster for auto_cluster in queue.auto_clusters}
    return [
        auto_clusters[auto_cluster_id]
        for auto_cluster_id, submitter in charged_at_start
        if submitter != auto_clusters[auto_cluster_id].submitter
    ]


def _slots_with_current_charges(machines: Machines, queue: Queue) -> list[Slot]:
    """The slots, with each run charged to its auto-cluster's submitter."""
    if not mischarged(machines, queue):
        return machines.slots
    charged = {auto_cluster.id: auto_cluster.submitter for auto_cluster in queue.auto_clusters}
    return [
        replace(slot, runs=[replace(run, submitter=charged[run.auto_cluster]) for run in slot.runs])
        for slot in machines.slots
    ]


def assemble(machines: Machines, queue: Queue, policy: Policy, settings: Knobs, now: float) -> Snapshot:
    groups = queue.groups
    names = {auto_cluster.submitter for auto_cluster in queue.auto_clusters}
    return Snapshot(
        now=now,
        slots=_slots_with_current_charges(machines, queue),
        auto_clusters=[
            machines.with_avoided_machines(auto_cluster, queue.rows[auto_cluster.id].owner_id)
            for auto_cluster in queue.auto_clusters
        ],
        submitters=load_submitters(names, groups, settings, now),
        groups=groups_of(groups, settings),
        policy=policy,
        reservations=[Reservation(*row) for row in all_reservations()],
    )


def empty_snapshot(
    machines: Machines, row: models.AutoCluster, owner: models.User
) -> tuple[Snapshot, SubmitterName]:
    """The pool with no waiting jobs, and its one submitter, whom the auto-cluster's jobs are charged to."""
    groups = all_groups()
    settings = knobs()
    now = time.time()
    name = charged_for(row.asked, owner, GroupNames(group.name for group in groups))
    policy = load_policy(settings)
    submitters = load_submitters([name], groups, settings, now)
    snapshot = Snapshot(now, machines.slots, [], submitters, groups_of(groups, settings), policy)
    return snapshot, name


def load_snapshot(now: float, groups: Sequence[models.AccountingGroup] | None = None) -> Snapshot:
    """The pool as the next cycle would see it, less any jobs that have no auto-cluster yet."""
    machines = load_machines()
    settings = knobs()
    queue = load_queue(machines.running_auto_clusters, groups)
    return assemble(machines, queue, load_policy(settings), settings, now)
