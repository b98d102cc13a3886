"""Jobs of the local universe run on their access point, and take no slot."""

from __future__ import annotations

import time

from scheduler.execution import faults
from scheduler.execution.placement import next_jobs, place
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Machine, Run
from scheduler.negotiation.commit import ACTOR
from scheduler.negotiation.planner.plan import Cause, Refusal
from scheduler.negotiation.planner.snapshot import AutoCluster

MAX_LOCAL_JOBS = 200  # running at once on one access point


def local_obstacle(machine: Machine, account: str | None) -> Cause | None:
    """Why the access point can run no local job of this Unix account, if it cannot."""
    if machine.leaving or not machine.connected:
        return Cause.UNAVAILABLE
    return Cause.ACCOUNT if machine.reported_accounts.refusal(account) else None


def local_fault(machine: Machine, owner_id: int) -> faults.Fault | None:
    """The confirmed fault, if any, that sets the access point aside for this owner."""
    confirmed = (fault for fault in faults.in_force(machine, time.time()) if fault.confirmed)
    return next((fault for fault in confirmed if fault.owner_id in (None, owner_id)), None)


def start_local(auto_cluster: AutoCluster, machine_id: int, owner_id: int) -> tuple[int, Refusal]:
    """Start as many of the jobs as may run. Returns how many, and why any others wait."""
    with open_ledger(ACTOR) as ledger:
        machine = Machine.objects.get(id=machine_id)
        if cause := local_obstacle(machine, auto_cluster.account):
            return 0, Refusal(cause, machine.name)
        if local_fault(machine, owner_id):
            return 0, Refusal(Cause.UNAVAILABLE, machine.name)
        room = MAX_LOCAL_JOBS - Run.objects.open().filter(machine=machine, slot=None).count()
        jobs = next_jobs(ledger, auto_cluster.id, max(room, 0))
        group, user = auto_cluster.submitter
        for job in jobs:
            place(ledger, job, machine, None, group=group, user=user)
        return len(jobs), Refusal(Cause.BUSY, machine.name, size=MAX_LOCAL_JOBS)
