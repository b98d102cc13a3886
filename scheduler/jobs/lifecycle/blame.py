"""Failed runs whose failure may be the machine's fault. docs/reference/broken-machines.md has the rules."""

from __future__ import annotations

from caraway.protocol import Failure
from scheduler import db, signals
from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.interruptions import evict
from scheduler.models import Job, Run


def doubt(ledger: Ledger, run: Run, failure: Failure | None) -> None:
    """Put off a closed run's result until the negotiator has compared it with other runs.

    Meanwhile its job stays running, with no run.
    """
    if failure:
        writes.update_run(ledger, run, failure=db.as_json(failure))
    writes.update_run(ledger, run, doubted=True)
    ledger.wake(signals.NEGOTIATE)


def clear_doubt(ledger: Ledger, run: Run) -> None:
    """Record that a doubted run has been reviewed. The caller decides what becomes of its job."""
    writes.update_run(ledger, run, doubted=False)


def excuse(ledger: Ledger, job: Job, run: Run, reason: str) -> None:
    """Requeue the job of a closed run. That counts as no hold and no completion, so it uses up no retry."""
    writes.update_run(ledger, run, excused=True)
    evict(ledger, job, reason, started=run.started_at is not None, run=run.id)
