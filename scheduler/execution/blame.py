"""Whose fault a failed run is, as far as that can be told when it is reported.

A machine's own fault requeues the job and sets the machine aside. A failure that could be either's is
*doubted*: its job stays running, with no run, until negotiation/review.py has weighed it against other runs.
"""

from __future__ import annotations

from functools import cached_property

from caraway.protocol import Blame, Ending, Failure, Progress
from scheduler.execution import faults
from scheduler.execution.faults import Fault
from scheduler.execution.siblings import Fate, Siblings, fate_of, success_code
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Machine, Run, State


class Blamer:
    """For one batch of one machine's reports. A run that succeeds costs no query."""

    def __init__(self, ledger: Ledger, machine: Machine) -> None:
        self._book, self._machine = ledger, machine
        self._comparable: dict[int, bool] = {}  # by submission

    def spares(self, job: Job, run: Run, failure: Failure | None) -> bool:
        """Deal with a closed run whose failure may not be its job's. False if it is the job's result."""
        blame = failure.blame if failure else Blame.JOB
        if failure and blame in (Blame.MACHINE, Blame.OWNER_HERE):
            self._set_aside(job, failure.reason, whole=blame is Blame.MACHINE)
            lifecycle.excuse(self._book, job, run, f"{self._machine.name} is at fault. {failure.reason}")
            return True
        if run.ending == Ending.EXITED and run.exit_code == 0:
            return False
        if blame is Blame.UNSURE:
            is_doubted = self._could_be_doubted(job, run)
        else:
            is_doubted = self._failed_at_once(job, run)
        if not is_doubted:
            return False
        lifecycle.doubt(self._book, run, failure)
        return True

    def note_transfer(self, job: Job, run: Run, progress: Progress) -> None:
        """A run whose outputs are stuck keeps them and goes on trying, but no more jobs join it."""
        if progress.transfer_error is not None:
            lifecycle.show_transfer_error(self._book, job, run, progress.transfer_error)
            if progress.stuck:
                self._set_aside(job, progress.transfer_error, whole=False)

    def _set_aside(self, job: Job, reason: str, whole: bool) -> None:
        fault = Fault(reason=reason, owner_id=None if whole else job.owner_id)
        faults.set_aside(self._machine, fault, self._book.now)

    @cached_property
    def _has_others(self) -> bool:
        return Machine.objects.exclude(id=self._machine.id).exclude(last_contact=None).exists()

    def _could_be_doubted(self, job: Job, run: Run) -> bool:
        return run.slot_id is not None and job.state == State.RUNNING and self._has_others

    def _failed_at_once(self, job: Job, run: Run) -> bool:
        """True only if it can be compared: with siblings elsewhere, or with this machine's record."""
        if fate_of(run, success_code(job), self._book.now) is not Fate.FAILED:
            return False
        if not self._could_be_doubted(job, run):
            return False
        if job.submission_id not in self._comparable:
            siblings = Siblings([job], self._machine.id, self._book.now)
            has_peers = bool(siblings.elsewhere) or faults.fails_jobs_at_once(self._machine)
            self._comparable[job.submission_id] = has_peers and not siblings.often_fail_elsewhere
        return self._comparable[job.submission_id]
