"""Starting jobs on slots: for the negotiator, and straight from a run that has ended."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import msgspec

from scheduler import signals
from scheduler.db.prepared import Prepared
from scheduler.execution import faults, prefetch
from scheduler.execution.prefetch import Turnover
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Machine, Run, Shape, Slot
from scheduler.negotiation.planner.plan import Permit

_HANDED_ON = (
    "slot_id", "shape_id", "seat", "host", "cpus", "memory_mb", "disk_kb", "resources",
    "devices", "limits", "user", "group", "weight", "machine_rank",
)  # fmt: skip
_waiting = Prepared(lambda shape: Job.objects.waiting().filter(shape=shape), planned_once=True)
_permits = Prepared(
    lambda keys, now: Shape.objects.filter(id__in=keys, handover_until__gt=now).values_list(
        "id", "handover_terms", "handover_until", "no_lines_until"
    ),
    planned_once=True,
)


def place(book: Ledger, job: Job, machine: Machine, slot: Slot | None, **claim: Any) -> Run:
    """Start a waiting job. `claim` is the run's columns for what it takes and who is charged.

    The caller has checked, under this ledger, that the machine is present and that the claim fits.
    """
    assert job.shape_id
    seat = book.take_seat(machine.id)
    name = (
        "local"
        if slot is None
        else f"slot{slot.number}_{seat}"
        if slot.partitionable
        else f"slot{slot.number}"
    )
    run = Run(
        job_id=job.id,
        machine_id=machine.id,
        slot_id=slot.id if slot else None,
        shape_id=job.shape_id,
        seat=seat,
        host=f"{name}@{machine.name}",
        created_at=book.now,
        **claim,
    )
    lifecycle.start(book, job, run)
    return run


def hand_on(book: Ledger, machine: Machine, seats: Turnover, keeps_lines: bool) -> list[Run]:
    """Give each free seat to the next job of its shape, and fill its line, where the last cycle allowed that.

    A seat that is not handed on is free as this transaction commits, and the negotiator is told.
    Returns the new runs, each with its job and machine.
    """
    by_shape: defaultdict[int, list[Run]] = defaultdict(list)
    is_open = machine.mode == Machine.Mode.ON and machine.connected and not machine.leaving
    if is_open and not faults.in_force(machine, book.now):
        for run in seats.ended.values():
            if not (run.doubted or run.stopping or seats.holders.get(run.seat, run).stopping):
                by_shape[run.shape_id].append(run)
    handed = []
    for shape, terms, until, no_lines_until in _permits(by_shape, book.now) if by_shape else ():
        permit = msgspec.convert(terms, Permit)
        ended = [run for run in by_shape[shape] if run.slot_id not in permit.barred_slots]
        free = [run for run in ended if seats.is_free(run.seat)]
        may_line_up = keeps_lines and no_lines_until <= book.now < until - prefetch.PATIENCE_SECONDS
        places = seats.open_places(ended) if may_line_up else []
        # A shape's last jobs stay with the server, for whichever seat is free first
        wanted = len(free) + len(places) + len(ended) * bool(places)
        jobs = [job for job in next_jobs(book, shape, wanted) if _permitted(job, permit)]
        for run, job in zip(free, jobs, strict=False):
            seats.holders[run.seat] = following = _following(book, machine, job, run)
            lifecycle.start(book, job, following)
            handed.append(following)
        if len(jobs) == wanted and all(job.deadline is None for job in jobs):
            for (run, place), job in zip(places, jobs[len(free) :], strict=False):
                handed.append(following := _following(book, machine, job, run, place))
                lifecycle.line_up(book, job, following)
    if len(seats.holders) < len(seats.ended):
        book.wake(signals.NEGOTIATE)
    return handed


def _permitted(job: Job, permit: Permit) -> bool:
    return permit.before is None or (-job.priority, job.id) < permit.before


def _following(book: Ledger, machine: Machine, job: Job, ended: Run, place: int = 0) -> Run:
    claim = {column: getattr(ended, column) for column in _HANDED_ON}
    return Run(job=job, machine=machine, created_at=book.now, place=place, **claim)


def next_jobs(book: Ledger, shape: int, count: int) -> list[Job]:
    """The first of a shape's waiting jobs, less any that this ledger has moved and not yet written."""
    jobs = book.load(_waiting(shape, first=count))
    return [job for job in jobs if job.shape_id == shape]
