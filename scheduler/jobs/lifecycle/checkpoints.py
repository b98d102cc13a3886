"""Recording the checkpoints that a run has taken. As in HTCondor, they leave no event."""

from __future__ import annotations

from caraway.language.values import literal
from caraway.protocol import Checkpoints
from scheduler.jobs import writes
from scheduler.jobs.ads import (
    CHECKPOINT_IS_SPOOLED,
    CHECKPOINT_NUMBER,
    CHECKPOINT_TIME,
    RESTART_TIME,
    overlaid,
)
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run


def record_checkpoints(ledger: Ledger, job: Job, run: Run, checkpoints: Checkpoints) -> None:
    began_at = run.started_at or run.created_at
    news = {RESTART_TIME: str(int(began_at + checkpoints.taken_seconds))}
    if checkpoints.kept_number is not None:
        news[CHECKPOINT_NUMBER] = str(checkpoints.kept_number)
        news[CHECKPOINT_TIME] = str(int(began_at + checkpoints.kept_seconds))
        news[CHECKPOINT_IS_SPOOLED] = literal(checkpoints.are_spooled)
    attributes = overlaid(job.attributes, news)
    if attributes != job.attributes:  # matching reads them, so the job is re-clustered
        writes.update(ledger, job, attributes=attributes, auto_cluster_id=None)
