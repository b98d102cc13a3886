"""Attaches to runs the rows that they refer to. Lookups by id cost less than Django takes to build a join."""

from __future__ import annotations

from scheduler.db import by_id
from scheduler.jobs.ledger import with_clusters
from scheduler.models import Job, Machine, Run, Slot, User


def with_slots(runs: list[Run]) -> list[Run]:
    """The runs, each with its machine and slot."""
    machines = by_id(Machine, {run.machine_id for run in runs if not Run.machine.is_cached(run)})
    slots = by_id(Slot, {run.slot_id for run in runs if run.slot_id})
    for run in runs:
        run.machine = machines.get(run.machine_id) or run.machine
        run.slot = slots.get(run.slot_id) if run.slot_id else None
    return runs


def with_details(runs: list[Run]) -> list[Run]:
    """The runs, each with its machine, its slot and its job, and each job with its cluster and owner."""
    jobs = by_id(Job, [run.job_id for run in runs if not Run.job.is_cached(run)])
    with_clusters(jobs.values())
    for run in runs:
        run.job = jobs.get(run.job_id) or run.job
    owners = by_id(User, {run.job.owner_id for run in runs})
    for run in runs:
        run.job.owner = owners[run.job.owner_id]
    return with_slots(runs)
