"""Holds a deferred job that has not started by the end of its window, whether or not its machine answers."""

from __future__ import annotations

import time
from datetime import datetime

from django.utils import timezone

from caraway.protocol.hold_codes import HoldCode
from scheduler.compiled_queries.sweep import any_late_job
from scheduler.jobs import deferral, lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Job

CHUNK = 1000  # jobs in one transaction


def hold_late_jobs() -> None:
    now = time.time()
    while any_late_job(now):
        with open_ledger("policy") as ledger:
            for job in ledger.load(Job.objects.late(now)[:CHUNK]):
                lifecycle.hold(ledger, job, _hold_reason(job), HoldCode.MissedDeferredExecutionTime)


def _local_time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, timezone.get_default_timezone()):%Y-%m-%d %H:%M:%S %Z}"


def _hold_reason(job: Job) -> str:
    closed_at = (job.deadline or 0) - deferral.DISPATCH_SECONDS
    due_at = deferral.start_time(JobAd(job))
    if due_at is None:
        due_at = closed_at
    cause = f"{job.host} did not start it" if job.run else "it had no slot"
    return (
        f"Job missed deferred execution time. It was due at {_local_time(due_at)}, its "
        f"window closed at {_local_time(closed_at)}, and {cause}."
    )
