"""Reads the pool into a snapshot. Nothing here writes."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from django.db.models import Count, Max, Min

from caraway.language import classads
from caraway.language.submitters import GroupNames, SubmitterName
from caraway.language.values import literal, lowered
from scheduler import db, models
from scheduler.accounts import access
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
class Site:
    """The machines, with their slots and open runs."""

    machines: dict[int, models.Machine]
    rows: dict[int, models.Slot]
    slots: list[Slot]

    @property
    def running_auto_clusters(self) -> set[int]:
        return {run.auto_cluster for slot in self.slots for run in slot.runs}

    @cached_property
    def _faults(self) -> list[tuple[str, faults.Fault]]:
        now = time.time()
        return [(it.name, fault) for it in self.machines.values() for fault in faults.in_force(it, now)]

    def with_avoided(self, auto_cluster: AutoCluster, owner_id: int) -> AutoCluster:
        """Jobs that seek a second opinion avoid where they failed, but not a machine that only rests."""
        failed_on = faults.failed_on(auto_cluster.ad)
        avoids = dict.fromkeys(failed_on, "where it failed, so it waits to try another")
        for name, fault in self._faults:
            if fault.owner_id == owner_id and (fault.confirmed or not failed_on):
                avoids[name] = fault.summary
        return replace(auto_cluster, avoids=avoids) if avoids else auto_cluster

    def refers_to(self, policy: Policy) -> set[str]:
        """The job attributes that the slots and the negotiator's own expressions read."""
        texts = set().union(*(slot.ad.values() for slot in self.slots))
        texts |= {policy.pre_job_rank, policy.post_job_rank, policy.preemption_requirements}
        texts = (texts | {policy.preemption_rank}) - {""}
        return set().union(*map(self._read_from_job, texts))

    def _read_from_job(self, text: str) -> set[str]:
        """A bare name is the job's only where a slot lacks it."""
        return {
            name
            for name in classads.target_references(text)
            if name not in classads.own_references(text)
            or f"target.{name}" in text.lower()
            or (name not in PREEMPTION_ATTRIBUTES and any(name not in slot.ad for slot in self.slots))
        }


def amounts(cpus: int, memory_mb: int, disk_kb: int, resources: Mapping[str, float]) -> dict[str, float]:
    return {"cpus": cpus, "memory": memory_mb, "disk": disk_kb, **resources}


def _open_runs() -> dict[int, list[Run]]:
    """By slot."""
    runs = defaultdict(list)
    for row in map(SlotRun._make, runs_on_slots()):
        run = Run(
            id=row.id,
            auto_cluster=row.auto_cluster_id,
            submitter=SubmitterName(row.group, row.user),
            resources=amounts(row.cpus, row.memory_mb, row.disk_kb, row.resources),
            weight=row.weight,
            limits=row.limits,
            machine_rank=row.machine_rank,
            started=row.created_at,
            start_order=(-row.job__priority, row.job_id),
            stopping=row.order in models.Run.STOPPING_ORDERS,
        )
        runs[row.slot_id].append(run)
    return runs


def availability(machine: models.Machine) -> Availability:
    if machine.mode == models.Machine.Mode.OFF:
        return Availability.OFF
    if machine.leaving or not machine.connected:
        return Availability.AWAY
    return Availability.OPEN if machine.mode == models.Machine.Mode.ON else Availability.DRAINING


def _vacating(drain: models.Drain | None) -> str:
    return drain.eviction_reason if drain and drain.pace != models.Drain.Pace.PEACEFUL else ""


def _fault_of(machine: models.Machine) -> str:
    fault = faults.fault_for(machine, None)
    return fault.summary if fault and fault.is_in_force(time.time()) else ""


def load_site(with_runs: bool = True) -> Site:
    machines = {machine.id: machine for machine in all_machines()}
    closed = [key for key, machine in machines.items() if machine.mode != models.Machine.Mode.ON]
    drains = (
        {drain.machine_id: drain for drain in models.Drain.objects.filter(machine__in=closed)}
        if closed
        else {}
    )
    runs = _open_runs() if with_runs else {}
    rows = {slot.id: slot for slot in current_slots()}
    if retired := runs.keys() - rows.keys():
        rows |= by_id(models.Slot, retired)
    changing = {rows[key].machine_id for key in retired}
    slots = []
    for key, row in sorted(rows.items()):
        if (machine := machines.get(row.machine_id)) is None:  # it joined between the two queries
            continue
        state = availability(machine)
        fault = _fault_of(machine)
        if fault and state == Availability.OPEN:
            state = Availability.SET_ASIDE
        if row.retired:
            state = Availability.RETIRED
        elif machine.id in changing and state == Availability.OPEN:
            state = Availability.DRAINING
        load = literal(float(machine.load))
        live = {"state": '"Unclaimed"', "activity": '"Idle"', "loadavg": load, "totalloadavg": load}
        slots.append(
            Slot(
                id=key,
                machine=machine.name,
                ad=live | lowered(row.ad),
                total=amounts(row.cpus, row.memory_mb, row.disk_kb, row.resources),
                partitionable=row.partitionable,
                runs=runs.get(key, ()),
                availability=state,
                accounts=machine.reported_accounts if machine.accounts else None,
                vacate_reason=_vacating(drains.get(machine.id)),
                fault=fault,
            )
        )
    return Site(machines, rows, slots)


def _batches(rows: Iterable[tuple[Any, ...]]) -> dict[int, list[Batch]]:
    batches = defaultdict(list)
    for auto_cluster, priority, *_, count, first, last in rows:
        batches[auto_cluster].append(Batch(count, priority, first, last))
    for each in batches.values():
        each.sort(key=lambda batch: batch.start_order(0))
    return batches


def _interleaved(batches: Mapping[int, list[Batch]], charged: Mapping[int, SubmitterName]) -> set[int]:
    """The auto-clusters whose clusters alternate with those of another auto-cluster of the same submitter."""
    spans = sorted(
        (charged[auto_cluster], batch.priority, batch.first_job, batch.last_job, auto_cluster)
        for auto_cluster, each in batches.items()
        for batch in each
    )
    clusters = PROCS_PER_CLUSTER
    return {
        one[4]
        for one, other in pairwise(spans)
        if one[:2] == other[:2] and other[2] < one[3] and one[2] // clusters != one[3] // clusters
    }


@dataclass
class Queue:
    """The auto-clusters that have a waiting job or an open run."""

    rows: dict[int, models.AutoCluster]
    auto_clusters: list[AutoCluster]
    local: list[AutoCluster]
    """Those of the local universe, which need no slot."""
    groups: Sequence[models.AccountingGroup]


def _charged(row: models.AutoCluster, owner: models.User, groups: GroupNames) -> SubmitterName:
    names_another = row.user != owner.username  # which took the right to charge others
    return groups.charged(row.asked, keeps_unlisted=names_another or access.may_charge_others(owner))


def load_queue(running: Iterable[int], groups: Sequence[models.AccountingGroup] | None = None) -> Queue:
    """`groups` stand in for those that are listed, in a preview."""
    groups = all_groups() if groups is None else groups
    batches = _batches(waiting_batches())
    rows = by_id(models.AutoCluster, batches.keys() | running)
    owners = by_id(models.User, {row.owner_id for row in rows.values()})
    listed = GroupNames(group.name for group in groups)
    charged = {key: _charged(row, owners[row.owner_id], listed) for key, row in rows.items()}
    if interleaved := _interleaved(batches, charged):
        jobs = models.Job.objects.waiting().filter(auto_cluster__in=db.listed(interleaved)).order_by()
        by_cluster = jobs.values_list("auto_cluster", "priority", "cluster")
        batches |= _batches(by_cluster.annotate(Count("id"), Min("id"), Max("id")))
    since = dict(state_entry_times([each[0].first_job for each in batches.values()]))
    queue = Queue(rows, [], [], groups)
    for key, row in sorted(rows.items()):
        idle = batches.get(key, ())
        auto_cluster = AutoCluster(
            id=key,
            submitter=charged[key],
            ad=row.ad,
            idle=idle,
            account=owners[row.owner_id].unix_account or None,
            waiting_since=since.get(idle[0].first_job, 0) if idle else 0,
            passed_since=(row.refusal or {}).get("passed_since"),
        )
        (queue.local if row.local_to_id else queue.auto_clusters).append(auto_cluster)
    return queue


def mischarged(site: Site, queue: Queue) -> list[AutoCluster]:
    """The auto-clusters with a run that began under another submitter: the groups, or a right, have changed."""
    begun_as = {(run.auto_cluster, run.submitter) for slot in site.slots for run in slot.runs}
    auto_clusters = {auto_cluster.id: auto_cluster for auto_cluster in queue.auto_clusters}
    return [auto_clusters[key] for key, submitter in begun_as if submitter != auto_clusters[key].submitter]


def _recharged(site: Site, queue: Queue) -> list[Slot]:
    """The slots, with each run charged to its auto-cluster's submitter."""
    if not mischarged(site, queue):
        return site.slots
    charged = {auto_cluster.id: auto_cluster.submitter for auto_cluster in queue.auto_clusters}
    return [
        replace(slot, runs=[replace(run, submitter=charged[run.auto_cluster]) for run in slot.runs])
        for slot in site.slots
    ]


def assemble(site: Site, queue: Queue, policy: Policy, settings: Knobs, now: float) -> Snapshot:
    groups = queue.groups
    names = {auto_cluster.submitter for auto_cluster in queue.auto_clusters}
    return Snapshot(
        now=now,
        slots=_recharged(site, queue),
        auto_clusters=[
            site.with_avoided(auto_cluster, queue.rows[auto_cluster.id].owner_id)
            for auto_cluster in queue.auto_clusters
        ],
        submitters=load_submitters(names, groups, settings, now),
        groups=groups_of(groups, settings),
        policy=policy,
        reservations=[Reservation(*row) for row in all_reservations()],
    )


def load_snapshot(now: float, groups: Sequence[models.AccountingGroup] | None = None) -> Snapshot:
    """The pool as the next cycle would see it, less any jobs that have no auto-cluster yet."""
    site, settings = load_site(), knobs()
    return assemble(
        site, load_queue(site.running_auto_clusters, groups), load_policy(settings), settings, now
    )
