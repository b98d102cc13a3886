"""Starting jobs on slots: for the negotiator, and straight from a run that has ended."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import msgspec

from scheduler import signals
from scheduler.compiled_queries.execution import valid_permits, waiting_jobs
from scheduler.execution import faults, prefetch
from scheduler.execution.prefetch import Turnover
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Machine, Run, Slot
from scheduler.negotiation.planner.plan import Permit

_HANDED_ON = (
    "slot_id", "auto_cluster_id", "slot_index", "host", "cpus", "memory_mb", "disk_kb", "resources",
    "devices", "limits", "user", "group", "weight", "machine_rank",
)  # fmt: skip


def place(ledger: Ledger, job: Job, machine: Machine, slot: Slot | None, **claim: Any) -> Run:
    """Start a waiting job. `claim` is the run's columns for what it takes and who is charged.

    The caller has checked, under this ledger, that the machine is present and that the claim fits.
    """
    assert job.auto_cluster_id
    slot_index = ledger.next_slot_index(machine.id)
    name = (
        "local"
        if slot is None
        else f"slot{slot.number}_{slot_index}"
        if slot.partitionable
        else f"slot{slot.number}"
    )
    run = Run(
        job_id=job.id,
        machine_id=machine.id,
        slot_id=slot.id if slot else None,
        auto_cluster_id=job.auto_cluster_id,
        slot_index=slot_index,
        host=f"{name}@{machine.name}",
        created_at=ledger.now,
        **claim,
    )
    lifecycle.start(ledger, job, run)
    return run


def hand_on(ledger: Ledger, machine: Machine, seats: Turnover, keeps_lines: bool) -> list[Run]:
    """Give each free seat to the next job of its auto-cluster, and fill its line, where the last cycle allowed that.

    A seat that is not handed on is free as this transaction commits, and the negotiator is told.
    Returns the new runs, each with its job and machine.
    """
    by_auto_cluster: defaultdict[int, list[Run]] = defaultdict(list)
    is_open = machine.mode == Machine.Mode.ON and machine.connected and not machine.leaving
    if is_open and not faults.in_force(machine, ledger.now):
        for run in seats.ended.values():
            if not (run.doubted or run.stopping or seats.holders.get(run.slot_index, run).stopping):
                by_auto_cluster[run.auto_cluster_id].append(run)
    handed = []
    for auto_cluster, terms, until, no_prefetch_until in (
        valid_permits(by_auto_cluster, ledger.now) if by_auto_cluster else ()
    ):
        permit = msgspec.convert(terms, Permit)
        ended = [run for run in by_auto_cluster[auto_cluster] if run.slot_id not in permit.barred_slots]
        free = [run for run in ended if seats.is_free(run.slot_index)]
        may_line_up = keeps_lines and no_prefetch_until <= ledger.now < until - prefetch.PATIENCE_SECONDS
        places = seats.open_places(ended) if may_line_up else []
        # An auto-cluster's last jobs stay with the server, for whichever seat is free first
        wanted = len(free) + len(places) + len(ended) * bool(places)
        jobs = [job for job in next_jobs(ledger, auto_cluster, wanted) if _permitted(job, permit)]
        for run, job in zip(free, jobs, strict=False):
            seats.holders[run.slot_index] = following = _following(ledger, machine, job, run)
            lifecycle.start(ledger, job, following)
            handed.append(following)
        if len(jobs) == wanted and all(job.deadline is None for job in jobs):
            for (run, place), job in zip(places, jobs[len(free) :], strict=False):
                handed.append(following := _following(ledger, machine, job, run, place))
                lifecycle.prefetch(ledger, job, following)
    if len(seats.holders) < len(seats.ended):
        ledger.wake(signals.NEGOTIATE)
    return handed


def _permitted(job: Job, permit: Permit) -> bool:
    return permit.before is None or (-job.priority, job.id) < permit.before


def _following(ledger: Ledger, machine: Machine, job: Job, ended: Run, place: int = 0) -> Run:
    claim = {column: getattr(ended, column) for column in _HANDED_ON}
    return Run(job=job, machine=machine, created_at=ledger.now, position=place, **claim)


def next_jobs(ledger: Ledger, auto_cluster: int, count: int) -> list[Job]:
    """The first of an auto-cluster's waiting jobs, less any that this ledger has moved and not yet written."""
    jobs = ledger.load(waiting_jobs.first(count, auto_cluster))
    return [job for job in jobs if job.auto_cluster_id == auto_cluster]
