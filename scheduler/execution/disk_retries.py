"""What becomes of a job that its machine stopped for filling the scratch disk."""

from __future__ import annotations

import contextlib

from caraway.errors import Conflict
from caraway.protocol.hold_codes import DISK_SUBCODE, HoldCode
from scheduler.execution.larger_requests import LARGEST, own_sizes, size_or_zero
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run


def retry_or_hold(ledger: Ledger, job: Job, run: Run, facts: str) -> None:
    """Requeue the job of a closed run with the next size that it has named, or else hold it."""
    if size := _next_size(JobAd(job), run):
        with contextlib.suppress(Conflict):
            lifecycle.edit(ledger, job, {"RequestDisk": str(size)}, "It ran out of scratch space.")
            reason = f"{facts} It will run again with {(size + 1023) // 1024:,} MB."
            lifecycle.evict(ledger, job, reason, started=run.started_at is not None, run=run.id)
            return
    reason = f"{facts} Raise request_disk, and release it."
    lifecycle.hold(ledger, job, reason, HoldCode.JobOutOfResources, DISK_SUBCODE, run=run.id)


def _next_size(ad: JobAd, run: Run) -> int | None:
    """The first of the job's own sizes that is not known to be too little."""
    too_little = max(run.peak_disk_kb, run.disk_kb)
    ceiling = size_or_zero(ad.value("MaxRequestDisk")) or LARGEST
    asked = size_or_zero(ad.value("RequestDisk")) or run.disk_kb
    sizes = (min(size, ceiling) for size in own_sizes(ad, "Disk", asked))
    return next((size for size in sizes if size > too_little), None)
