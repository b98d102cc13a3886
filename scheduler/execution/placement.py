"""Starting an auto-cluster's waiting jobs on slots."""

from __future__ import annotations

from typing import Any

from scheduler.compiled_queries.execution import waiting_jobs
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Machine, Run, Slot


def place(ledger: Ledger, job: Job, machine: Machine, slot: Slot | None, **claim: Any) -> Run:
    """Start a waiting job. `claim` is the run's columns for what it takes and who is charged.

    The caller has checked, under this ledger, that the machine is present and that the claim fits.
    A job of the local universe has no slot.
    """
    assert job.auto_cluster_id
    slot_index = ledger.next_slot_index(machine.id)
    run = Run(
        job_id=job.id,
        machine_id=machine.id,
        slot_id=slot.id if slot else None,
        auto_cluster_id=job.auto_cluster_id,
        slot_index=slot_index,
        host=f"{_slot_name(slot, slot_index)}@{machine.name}",
        created_at=ledger.now,
        **claim,
    )
    lifecycle.start(ledger, job, run)
    return run


def _slot_name(slot: Slot | None, slot_index: int) -> str:
    if slot is None:
        return "local"
    return f"slot{slot.number}_{slot_index}" if slot.partitionable else f"slot{slot.number}"


def next_jobs(ledger: Ledger, auto_cluster_id: int, count: int) -> list[Job]:
    """Load an auto-cluster's first waiting jobs, less any that this ledger has moved and not yet written."""
    jobs = ledger.load(waiting_jobs.first(count, auto_cluster_id))
    return [job for job in jobs if job.auto_cluster_id == auto_cluster_id]
