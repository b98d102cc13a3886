"""Whose fault a failed run is, as far as that can be told when it is reported.

A machine's own fault requeues the job and sets the machine aside. A failure that could be either's is
*doubted*: its job stays running, with no run, until negotiation/blame has compared it with other runs.
"""

from __future__ import annotations

from functools import cached_property

from caraway.protocol import Blame, Ending, Failure, Progress
from scheduler.execution import faults
from scheduler.execution.faults import Fault
from scheduler.execution.siblings import Fate, Siblings, fate_of
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Machine, Run, State


class Blamer:
    """Assigns blame in one batch of one machine's reports. A run that succeeds costs no query."""

    def __init__(self, ledger: Ledger, machine: Machine) -> None:
        self._ledger = ledger
        self._machine = machine
        self._comparable: dict[int, bool] = {}  # by submission id

    def excuse_or_doubt(self, job: Job, run: Run, failure: Failure | None) -> bool:
        """Excuse a closed run that its machine failed, or doubt one whose fault is not clear.

        Returns False, and changes nothing, if the run's result is its job's own.
        """
        blame = failure.blame if failure else Blame.JOB
        if failure and blame in (Blame.MACHINE, Blame.OWNER_HERE):
            self._set_aside(job, failure.reason, blame is Blame.MACHINE, failure.detail)
            reason = ": ".join(filter(None, (failure.reason, failure.detail)))
            lifecycle.excuse(self._ledger, job, run, f"{self._machine.name} is at fault. {reason}")
            return True
        if run.ending == Ending.EXITED and run.exit_code == 0:
            return False
        if blame is Blame.UNSURE:
            is_doubted = self._could_be_doubted(job, run)
        else:
            is_doubted = self._is_suspect_quick_failure(job, run)
        if not is_doubted:
            return False
        lifecycle.doubt(self._ledger, run, failure)
        return True

    def note_transfer(self, job: Job, run: Run, progress: Progress) -> None:
        """Show why a run's files are not moving. If they are stuck, set the machine aside for its owner."""
        if progress.transfer_error is not None:
            lifecycle.show_transfer_error(self._ledger, job, run, progress.transfer_error)
            if progress.stuck:
                self._set_aside(job, progress.transfer_error, for_everyone=False)

    def _set_aside(self, job: Job, reason: str, for_everyone: bool, detail: str = "") -> None:
        fault = Fault(reason=reason, detail=detail, owner_id=None if for_everyone else job.owner_id)
        faults.set_aside(self._machine, fault, self._ledger.now)

    @cached_property
    def _pool_has_other_machines(self) -> bool:
        joined = Machine.objects.exclude_removed().exclude(last_contact=None)
        return joined.exclude(id=self._machine.id).exists()

    def _could_be_doubted(self, job: Job, run: Run) -> bool:
        return run.slot_id is not None and job.state == State.RUNNING and self._pool_has_other_machines

    def _is_suspect_quick_failure(self, job: Job, run: Run) -> bool:
        """Whether the run failed at once, and its siblings or this machine's record point at the machine."""
        if fate_of(run, JobAd(job).success_code, self._ledger.now) is not Fate.FAILED:
            return False
        if not self._could_be_doubted(job, run):
            return False
        if job.submission_id not in self._comparable:
            siblings = Siblings([job], self._machine.id, self._ledger.now)
            has_evidence = bool(siblings.elsewhere) or faults.fails_jobs_at_once(self._machine)
            self._comparable[job.submission_id] = has_evidence and not siblings.often_fail_elsewhere
        return self._comparable[job.submission_id]
