"""The doubted runs, and what a review can do about each. scheduler/execution/blame.py says what they are."""

from __future__ import annotations

from typing import NamedTuple

import msgspec
from django.db.models import Q

from caraway.protocol import Failure
from scheduler.db import by_id
from scheduler.execution import faults
from scheduler.execution.endings import apply_result
from scheduler.execution.faults import FAILED_ON, Fault
from scheduler.execution.siblings import QUICK_SECONDS
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Machine, Run
from scheduler.negotiation.blame.other_machines import OtherMachines

LONGEST_WAIT_SECONDS = 2 * QUICK_SECONDS  # of a job's result, for its siblings'


class Doubt(NamedTuple):
    job: Job
    run: Run

    @property
    def failure(self) -> Failure | None:
        """None if the job only exited without success."""
        return self.run.failure and msgspec.convert(self.run.failure, Failure)

    @property
    def started(self) -> bool:
        return self.run.started_at is not None

    @property
    def is_open(self) -> bool:
        return self.run.doubted

    @property
    def failed_on(self) -> set[str]:
        """The machines that its job has been sent away from."""
        return faults.failed_on(JobAd(self.job))


class Doubts:
    """All that were open as one transaction began, newest first, and the machines concerned."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.now = ledger, ledger.now
        runs = list(Run.objects.filter(doubted=True).order_by("-id"))
        jobs = {job.id: job for job in ledger.load(by_id(Job, {run.job_id for run in runs}).values())}
        self._all = [Doubt(jobs[run.job_id], run) for run in runs]
        concerned = Q(faults__isnull=False) | Q(id__in={run.machine_id for run in runs})
        self.machines = Machine.objects.filter(concerned).in_bulk()
        self._others = OtherMachines(self.now)

    def new(self) -> list[Doubt]:
        """The open ones whose jobs await a verdict."""
        return [it for it in self._all if it.is_open and not it.run.excused]

    def sent_elsewhere(self) -> list[Doubt]:
        """The open ones whose jobs were requeued for a second opinion."""
        return [it for it in self._all if it.is_open and it.run.excused]

    def open_on(self, machine: Machine, owner_id: int | None) -> list[Doubt]:
        there = (it for it in self._all if it.run.machine_id == machine.id)
        return [it for it in there if it.is_open and it.job.owner_id == owner_id]

    def machine_of(self, doubt: Doubt) -> Machine:
        return self.machines[doubt.run.machine_id]

    def age(self, doubt: Doubt) -> float:
        return self.now - (doubt.run.ended_at or 0)

    def has_elsewhere(self, doubt: Doubt, avoided: set[str]) -> bool:
        """Once the machine is known to be at fault, one that is off or away is worth waiting for."""
        job, run = doubt
        fault = faults.fault_for(self.machine_of(doubt), job.owner_id)
        auto_cluster_id = job.auto_cluster_id or run.auto_cluster_id  # the job may have been edited since
        return self._others.could_run(auto_cluster_id, _listed(avoided), bool(fault and fault.confirmed))

    def let_stand(self, doubt: Doubt) -> None:
        """The failure is the job's result."""
        job, run = doubt
        lifecycle.clear_doubt(self.ledger, run)
        lifecycle.annotate(self.ledger, job, FAILED_ON, "")
        apply_result(self.ledger, job, run, doubt.failure, run.ended_at)

    def try_elsewhere(self, doubt: Doubt) -> None:
        """With nowhere else to go, the job keeps its failure, as it would in a pool of one machine."""
        job, run = doubt
        name = self.machine_of(doubt).name
        avoided = doubt.failed_on | {name}
        if not self.has_elsewhere(doubt, avoided):
            self.let_stand(doubt)
            return
        what = doubt.failure.reason if doubt.failure else "It failed at once, as other jobs did there"
        lifecycle.annotate(self.ledger, job, FAILED_ON, _listed(avoided))
        lifecycle.excuse(
            self.ledger, job, run, f"{name} may be at fault, so it will try another machine. {what}"
        )

    def close(self, doubt: Doubt) -> None:
        """The failure counts for nothing, and the job need not avoid that machine."""
        lifecycle.clear_doubt(self.ledger, doubt.run)
        still_avoided = doubt.failed_on - {self.machine_of(doubt).name}
        lifecycle.annotate(self.ledger, doubt.job, FAILED_ON, _listed(still_avoided))

    def rest_machine(self, doubt: Doubt) -> None:
        """Give it no more of this owner's jobs until the verdict."""
        reason = "Jobs fail there, and other machines have yet to show whether the jobs are at fault"
        fault = Fault(reason=reason, owner_id=doubt.job.owner_id, confirmed=False)
        faults.set_aside(self.machine_of(doubt), fault, self.now)


def _listed(machines: set[str]) -> str:
    return ",".join(sorted(machines))
