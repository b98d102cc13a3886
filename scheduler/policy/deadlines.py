"""The server's side of deferral: a job that has not started in its window is held, whatever machines do."""

from __future__ import annotations

import time
from datetime import datetime

from django.utils import timezone

from caraway.protocol.hold_codes import HoldCode
from scheduler.jobs import deferral, lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Job
from scheduler.models.jobs import JobQuerySet

CHUNK = 1000


def _late(now: float) -> JobQuerySet:
    return Job.objects.published().filter(deadline__lt=now)


def some_came_due() -> bool:
    return Job.objects.unclustered().filter(due_at__lte=time.time(), deadline__isnull=False).exists()


def hold_late_jobs() -> None:
    now = time.time()
    while _late(now).exists():
        with open_ledger("policy") as ledger:
            for job in ledger.load(_late(now)[:CHUNK]):
                lifecycle.hold(ledger, job, _missed(job), HoldCode.MissedDeferredExecutionTime)


def _clock(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, timezone.get_default_timezone()):%Y-%m-%d %H:%M:%S %Z}"


def _missed(job: Job) -> str:
    closed = (job.deadline or 0) - deferral.DISPATCH_SECONDS
    due = deferral.start_time(JobAd(job))
    cause = f"{job.host} did not start it" if job.run else "it had no slot"
    return (
        f"Job missed deferred execution time. It was due at {_clock(closed if due is None else due)}, its "
        f"window closed at {_clock(closed)}, and {cause}."
    )
