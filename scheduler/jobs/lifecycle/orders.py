"""Orders to the agent that has a job's run.

An order is a column of the run. The agent's session reads it after the commit, and sends it on.
"""

from __future__ import annotations

from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run


def give_order(ledger: Ledger, job: Job, order: Run.Order) -> None:
    """Set the order of the job's run, if it has one. Only KILL replaces an order to stop."""
    run = job.run
    if run is not None and (not run.stopping or order == Run.Order.KILL):
        writes.update_run(ledger, run, order=order.value)


def stop_run(ledger: Ledger, job: Job) -> None:
    """Have the agent stop the job's run, with its grace time. The job's state does not change."""
    give_order(ledger, job, Run.Order.STOP)


def kill_run(ledger: Ledger, job: Job) -> None:
    """Have the agent stop the job's run at once. The job's state does not change."""
    give_order(ledger, job, Run.Order.KILL)


def request_check(ledger: Ledger, job: Job) -> None:
    """Ask the agent whether the job is still running, before a rule that reads the clock acts on it."""
    assert job.run
    writes.update_run(ledger, job.run, checked_at=ledger.now)


def clear_check(ledger: Ledger, run: Run) -> None:
    """Record that the agent has answered `request_check`."""
    writes.update_run(ledger, run, checked_at=None)
