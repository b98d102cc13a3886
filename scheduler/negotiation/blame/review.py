"""Decides whose fault the failed runs were, and whether machines that were set aside work again.

Nothing is blamed on a guess. A job that may have failed by its machine's fault is retried on another, which
the manual calls a second opinion. If it does well there, the first machine is set aside. Otherwise the
failure is the job's own.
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
from scheduler.negotiation.blame.failures import FailedRuns

log = logging.getLogger(__name__)

UNTRIED_SECONDS = 600  # after which a fault that no job has come to test is forgotten
RECENT_SECONDS = 60  # within which a run must have ended, to show that its machine works


def review() -> None:
    """Each cycle begins with this, so that it plans for the jobs and machines as this leaves them."""
    if not anything_to_review():
        return
    try:
        with open_ledger("negotiator") as ledger:
            failed_runs = FailedRuns(ledger)
            new_failures.decide_superseded(failed_runs)
            retries.decide(failed_runs)
            new_failures.decide(failed_runs)
            for machine in failed_runs.machines.values():
                fixed = [it for it in faults.faults_of(machine) if _is_fixed(failed_runs, machine, it)]
                faults.lift(machine, fixed)
    except OperationalError:
        raise
    except Exception:  # one job's fault must not keep all others from their slots
        log.exception("Cannot review the runs that failed")


def _is_fixed(failed_runs: FailedRuns, machine: Machine, fault: Fault) -> bool:
    """Whether to lift the fault: nothing is undecided, a job has run well since, or none has tried."""
    now = failed_runs.now
    if not fault.confirmed:
        return not failed_runs.undecided_on(machine, fault.owner_id)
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
