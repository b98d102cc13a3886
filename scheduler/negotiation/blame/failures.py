"""The failed runs whose blame is undecided (`Run.doubted`), and what a review can do about each.

`scheduler.execution.blame` marks them as their results arrive.
"""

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

LONGEST_WAIT_SECONDS = 2 * QUICK_SECONDS  # that a job's result waits for those of its siblings


class FailedRun(NamedTuple):
    """A run that has failed, by the fault of either its job or its machine."""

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
    def is_undecided(self) -> bool:
        return self.run.doubted

    @property
    def failed_on(self) -> set[str]:
        """The machines that the job avoids, having failed on them."""
        return faults.failed_on(JobAd(self.job))


class FailedRuns:
    """The failed runs that were undecided as the transaction began, newest first."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.now = ledger.now
        runs = list(Run.objects.filter(doubted=True).order_by("-id"))
        jobs = {job.id: job for job in ledger.load(by_id(Job, {run.job_id for run in runs}).values())}
        self._all = [FailedRun(jobs[run.job_id], run) for run in runs]
        concerned = Q(faults__isnull=False) | Q(id__in={run.machine_id for run in runs})
        self.machines = Machine.objects.filter(concerned).in_bulk()
        """Those of the runs, and all that have a fault."""
        self._others = OtherMachines(self.now)

    def new(self) -> list[FailedRun]:
        """The undecided runs whose jobs have not been requeued."""
        return [it for it in self._all if it.is_undecided and not it.run.excused]

    def retried(self) -> list[FailedRun]:
        """The undecided runs whose jobs were requeued to try another machine."""
        return [it for it in self._all if it.is_undecided and it.run.excused]

    def undecided_on(self, machine: Machine, owner_id: int | None) -> list[FailedRun]:
        on_machine = (it for it in self._all if it.run.machine_id == machine.id)
        return [it for it in on_machine if it.is_undecided and it.job.owner_id == owner_id]

    def machine_of(self, failed: FailedRun) -> Machine:
        return self.machines[failed.run.machine_id]

    def age(self, failed: FailedRun) -> float:
        return self.now - (failed.run.ended_at or 0)

    def has_other_machine(self, failed: FailedRun, avoided: set[str]) -> bool:
        """Whether a machine besides the avoided ones could run the job.

        Once the run's machine is known to be at fault, one that is off or away is worth waiting for.
        """
        job, run = failed
        fault = faults.fault_for(self.machine_of(failed), job.owner_id)
        auto_cluster_id = job.auto_cluster_id or run.auto_cluster_id  # the job may have been edited since
        is_at_fault = bool(fault and fault.confirmed)
        return self._others.could_run(auto_cluster_id, _listed(avoided), even_if_closed=is_at_fault)

    def blame_job(self, failed: FailedRun) -> None:
        """Make the failure the job's result."""
        job, run = failed
        lifecycle.clear_doubt(self.ledger, run)
        lifecycle.annotate(self.ledger, job, FAILED_ON, "")
        apply_result(self.ledger, job, run, failed.failure, run.ended_at)

    def retry_elsewhere(self, failed: FailedRun) -> None:
        """Requeue the job for another machine. With none, it is blamed, as it would be in a pool of one."""
        job, run = failed
        name = self.machine_of(failed).name
        avoided = failed.failed_on | {name}
        if not self.has_other_machine(failed, avoided):
            self.blame_job(failed)
            return
        what = failed.failure.reason if failed.failure else "It failed at once, as other jobs did there"
        lifecycle.annotate(self.ledger, job, FAILED_ON, _listed(avoided))
        lifecycle.excuse(
            self.ledger, job, run, f"{name} may be at fault, so it will try another machine. {what}"
        )

    def dismiss(self, failed: FailedRun) -> None:
        """Count the failure for nothing, and let the job use that machine again."""
        lifecycle.clear_doubt(self.ledger, failed.run)
        still_avoided = failed.failed_on - {self.machine_of(failed).name}
        lifecycle.annotate(self.ledger, failed.job, FAILED_ON, _listed(still_avoided))

    def pause_machine(self, failed: FailedRun) -> None:
        """Give the run's machine no more of this owner's jobs until the blame is decided."""
        reason = "Jobs fail there, and other machines have yet to show whether the jobs are at fault"
        fault = Fault(reason=reason, owner_id=failed.job.owner_id, confirmed=False)
        faults.set_aside(self.machine_of(failed), fault, self.now)


def _listed(machines: set[str]) -> str:
    return ",".join(sorted(machines))
