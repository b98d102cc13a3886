"""Prefetched runs, which wait at the agent for a slot that another run still has.

A prefetched run claims nothing, and its job stays idle until the run takes the slot.
"""

from __future__ import annotations

from caraway.errors import Conflict
from caraway.protocol import Ending
from scheduler import db, signals
from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.history import leave_queue_if_done
from scheduler.jobs.lifecycle.orders import give_order
from scheduler.jobs.lifecycle.runs import matched_columns, open_run, record_match
from scheduler.models import Job, Run, State
from scheduler.models.runs import RunQuerySet


def prefetch(ledger: Ledger, job: Job, run: Run) -> None:
    """Give a waiting job a prefetched run. The job's state does not change, so there is no event."""
    if job.auto_cluster_id is None:
        raise Conflict("Only a job that waits for a slot can be prefetched.")
    writes.update(ledger, job, auto_cluster_id=None)
    open_run(ledger, job, run)


def start_prefetched(ledger: Ledger, job: Job, run: Run, at: float) -> None:
    """Record that a prefetched run has taken its slot.

    If the job was held or removed meanwhile, the run keeps the slot until the agent has stopped it.
    """
    writes.update_run(ledger, run, position=0, created_at=at)
    if run.order == Run.Order.RECALL:
        writes.update_run(ledger, run, order=Run.Order.RUN.value)
    if run.stopping:
        writes.update(ledger, job, **matched_columns(job, run))
    else:
        record_match(ledger, job, run)


def withdraw_prefetched(ledger: Ledger, job: Job, run: Run) -> None:
    """End a prefetched run that never took a slot, as if the job had not had it."""
    writes.close_run(
        ledger, job, run, created_at=ledger.now, ended_at=ledger.now, ending=Ending.STOPPED.value
    )
    if run.order == Run.Order.RUN:  # the job has not changed, so it can be matched without a new cycle
        writes.update(ledger, job, auto_cluster_id=run.auto_cluster_id)
    leave_queue_if_done(ledger, job)
    ledger.wake(signals.NEGOTIATE)


def recall_if_prefetched(ledger: Ledger, job: Job) -> None:
    """Ask the agent to give back the job's run, if that is prefetched."""
    if job.run is not None and job.run.is_prefetched:
        give_order(ledger, job, Run.Order.RECALL)


def recall_prefetched(runs: RunQuerySet) -> None:
    """Ask agents to give back the prefetched ones among these runs. One that has begun meanwhile goes on.

    The caller holds the writer's lock. No job changes, so this is one UPDATE and loads nothing.
    """
    recalled = runs.prefetched().filter(order=Run.Order.RUN)
    if machine_ids := set(recalled.values_list("machine", flat=True)):
        recalled.update(order=Run.Order.RECALL)
        signals.announce(*map(signals.orders_for, machine_ids))


def as_if_started(job: Job, run: Run) -> Job:
    """A copy of a prefetched job, as it will be when its run takes the slot. Nothing is stored."""
    started = db.copy_of(job)
    started.__dict__.update(
        matched_columns(job, run),
        state=State.RUNNING.value,
        last_state=job.state,
        entered_state_at=run.created_at,
    )
    return started
