"""Deciding whose fault the doubted runs were, and whether machines that were set aside work again.

Nobody is blamed on a guess. A job that may have failed by its machine's fault is sent to another for a
second opinion. If it does well there, the first is set aside. Otherwise the failure is the job's own.
"""

from __future__ import annotations

import logging

from django.db import OperationalError

from scheduler.compiled_queries.negotiation import anything_to_review
from scheduler.execution import faults
from scheduler.execution.faults import Fault
from scheduler.execution.siblings import Fate, fate_of
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Machine
from scheduler.negotiation.blame import new_failures, retries
from scheduler.negotiation.blame.failures import Doubts

log = logging.getLogger(__name__)

UNTRIED_SECONDS = 600  # after which a fault that no job has come to test is forgotten
RECENT_SECONDS = 60


def review() -> None:
    """Each cycle begins with this, so that it plans for the jobs and machines as the verdicts leave them."""
    if not anything_to_review():
        return
    try:
        with open_ledger("negotiator") as ledger:
            doubts = Doubts(ledger)
            new_failures.settle_overtaken(doubts)
            retries.hear(doubts)
            new_failures.judge(doubts)
            for machine in doubts.machines.values():
                over = [it for it in faults.faults_of(machine) if _is_over(doubts, machine, it)]
                faults.lift(machine, over)
    except OperationalError:
        raise
    except Exception:  # one job's fault must not keep all others from their slots
        log.exception("Cannot review the runs that failed")


def _is_over(doubts: Doubts, machine: Machine, fault: Fault) -> bool:
    now = doubts.now
    if not fault.confirmed:
        return not doubts.open_on(machine, fault.owner_id)
    if fault.is_in_force(now):
        return False
    if now >= fault.retry_at + UNTRIED_SECONDS:
        return True
    trials = machine.runs.filter(created_at__gt=fault.failed_at, started_at__isnull=False)
    if fault.owner_id:
        trials = trials.filter(auto_cluster__owner=fault.owner_id)
    recent = [*trials.unended(), *trials.filter(ended_at__gt=now - RECENT_SECONDS)[:100]]
    if fault.after_start:
        return any(fate_of(run, 0, now) is Fate.GOOD for run in recent)
    return bool(recent)
