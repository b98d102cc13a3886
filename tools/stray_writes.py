"""Writes that `make lint` must refuse. This file is type-checked and never run.

mypy reports an ignore comment that has nothing to ignore, so the check fails if it stops catching a line.
"""

from scheduler import db
from scheduler.jobs import writes
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job, Run


def round_the_ledger(ledger: Ledger, job: Job, run: Run) -> None:
    job.save()  # type: ignore[ledger]
    Job.objects.filter(id=job.id).update(priority=1)  # type: ignore[ledger]
    job.runs.update(order="stop")  # type: ignore[ledger]
    Run.objects.all().delete()  # type: ignore[ledger]
    Event.objects.create(at=0)  # type: ignore[ledger]
    db.update(Job, {})  # type: ignore[ledger]
    db.create([run])  # type: ignore[ledger]
    db.delete(Event.objects.all())  # type: ignore[ledger]
    ledger._pending.events.clear()  # type: ignore[ledger]


def wrong_columns(ledger: Ledger, job: Job, run: Run) -> None:
    writes.update(ledger, job, prority=1)  # type: ignore[call-arg]
    writes.update(ledger, job, priority="1")  # type: ignore[arg-type]
    writes.update(ledger, job, state=1)  # type: ignore[call-arg]
    writes.update_run(ledger, run, cpus=1)  # type: ignore[call-arg]
