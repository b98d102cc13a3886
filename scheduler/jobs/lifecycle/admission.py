"""Jobs entering the queue, and going back to wait in it."""

from __future__ import annotations

from collections import Counter

from scheduler import signals
from scheduler.jobs import deferral, writes
from scheduler.jobs.ledger import Ledger
from scheduler.models import Cluster, Job, State


def admit_cluster(ledger: Ledger, cluster: Cluster, jobs_by_state: Counter[int], reason: str) -> None:
    """Count the jobs of a cluster that is being published, whose rows are already inserted.

    They enter the queue together, unless the cluster is throttled: then each waits for `admit_throttled`.
    """
    writes.count_cluster(ledger, cluster, jobs_by_state)
    if not cluster.throttled:
        writes.record_submitted(ledger, cluster, 0, cluster.size, reason)


def admit_throttled(ledger: Ledger, job: Job) -> None:
    """Put in the queue a job that max_materialize or max_idle had kept out."""
    writes.update(ledger, job, in_queue=True, queued_at=ledger.now, entered_state_at=ledger.now)
    if job.has_policy and job.state == State.IDLE:  # a cron job's next time counts from now
        writes.update(ledger, job, **deferral.schedule(job, ledger.now))
    writes.record_submitted(ledger, job.cluster, job.proc, 1)


def wait_again(ledger: Ledger, job: Job) -> None:
    """For a job that has just become idle again: set its next start time, and wake the negotiator."""
    if job.has_policy or job.due_at:
        writes.update(ledger, job, **deferral.schedule(job, ledger.now))
    ledger.wake(signals.NEGOTIATE)
