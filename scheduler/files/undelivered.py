"""The outputs of a finished run that could not be written to its user's folder.

They wait in the spool while the job is held. Once it is released, its next run starts no program: it has the
access point write them, and reports the exit of the run that made them.
"""

from __future__ import annotations

from pathlib import Path

from caraway.language.values import constant
from caraway.protocol.hold_codes import UNDELIVERED_RUN
from scheduler.files import space, spool
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run


def bundle_of(job: Job) -> Path:
    return spool.outputs_folder(job) / "undelivered"


def run_of(job: Job) -> Run | None:
    """The run whose outputs are waiting, if there is one."""
    if UNDELIVERED_RUN not in job.attributes or not bundle_of(job).exists():
        return None
    # The job's owner can write the attribute, so it is only compared with the job's own runs
    named = constant(job.attributes[UNDELIVERED_RUN])
    return next((run for run in Run.objects.filter(job=job.id) if str(run.id) == named), None)


def status_of(job: Job) -> int | None:
    """The exit code of the run whose outputs are waiting, or its signal negated."""
    run = run_of(job)
    if run is None:
        return None
    return -run.exit_signal if run.exit_signal else run.exit_code


def remember(ledger: Ledger, job: Job, run: Run) -> None:
    """Note on the job that this run's outputs are waiting in the spool."""
    lifecycle.annotate(ledger, job, UNDELIVERED_RUN, str(run.id))


def discard(ledger: Ledger, job: Job) -> None:
    """Delete any waiting outputs, because they have been delivered or a later run has replaced them."""
    if UNDELIVERED_RUN not in job.attributes:
        return
    lifecycle.annotate(ledger, job, UNDELIVERED_RUN, "")
    space.delete_on_commit(job, bundle_of(job))
