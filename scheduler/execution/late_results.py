"""Results that arrive after the server has given their runs up, as when a lease ends during an outage.

Such a result counts, unless its job has had another run since.
"""

from __future__ import annotations

from collections.abc import Iterable

from caraway.protocol import Ended, Ending, Report, Started
from scheduler.db import by_id
from scheduler.execution.endings import end_run
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run, State

_GIVEN_UP = (Ending.LOST, Ending.STOPPED)


def take_results(ledger: Ledger, machine_id: int, reports: Iterable[Report]) -> None:
    """Of these reports about runs that are not open, record the exits that still count."""
    exits = {it.run: it for it in reports if isinstance(it, Ended) and it.ending == Ending.EXITED}
    for run in by_id(Run, exits).values():
        if run.machine_id != machine_id:
            continue
        if job := _reopen(ledger, run):
            end_run(ledger, job, run, exits[run.id])


def await_files(ledger: Ledger, machine_id: int, starts: list[Started]) -> list[Run]:
    """Reopen the given-up runs that have finished and are still sending outputs, and return those."""
    ages = {it.run: it.age for it in starts}
    reopened = []
    for run in by_id(Run, ages).values():
        ledger.flush()
        slot_is_taken = Run.objects.unended().filter(machine=machine_id, slot_index=run.slot_index).exists()
        if run.machine_id != machine_id or slot_is_taken:
            continue
        if job := _reopen(ledger, run):
            # Not logged: if its files never came, the user log would show an idle job as running
            lifecycle.record_start(ledger, job, run, ledger.now - ages[run.id])
            reopened.append(run)
    return reopened


def _reopen(ledger: Ledger, run: Run) -> Job | None:
    """Reopen a given-up run and return its job, or None if the run no longer counts.

    The caller either ends the run again at once, or has checked that its slot is free.
    """
    if run.ending not in _GIVEN_UP:
        return None
    (job,) = ledger.load(by_id(Job, [run.job_id]).values())
    if job.state not in (State.IDLE, State.HELD) or job.run is not None:
        return None
    later = Run.objects.filter(job=job, id__gt=run.id)
    # A later run that was lost may have begun, even if its start was never reported
    if later.exclude(started_at=None, ending__in=(Ending.STOPPED, Ending.FAILED)).exists():
        return None
    lifecycle.reopen_run(ledger, job, run)
    return job
