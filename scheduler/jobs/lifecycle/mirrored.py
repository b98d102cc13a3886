"""Mirrored jobs: copies of an attached pool's jobs, which follow what its schedds report.

They have no runs, so no order goes to an agent. Holds, releases and removals use the usual functions.
"""

from __future__ import annotations

from typing import TypedDict, cast

from caraway.language.values import Ad
from scheduler.jobs import writes
from scheduler.jobs.columns import JobColumns
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.holds import leaving_held
from scheduler.jobs.transitions import Move
from scheduler.models import Cluster, Event, Job
from scheduler.models.jobs import FINISHED

MIRRORED_MOVES = {
    Move.START: Event.Kind.STARTED,
    Move.REQUEUE: Event.Kind.EVICTED,
    Move.SUSPEND: Event.Kind.SUSPENDED,
    Move.CONTINUE: Event.Kind.CONTINUED,
}


class MirroredColumns(TypedDict):
    """The columns that are copied as they are from a schedd's ad of the job."""

    matches: int
    starts: int
    completions: int
    holds: int
    suspensions: int
    priority: int
    host: str
    entered_state_at: float
    first_started_at: float | None
    started_at: float | None
    completed_at: float | None
    exit_code: int | None
    exit_signal: int | None
    wall_seconds: float
    user_cpu: float
    system_cpu: float
    peak_memory_kb: int | None
    cpus: int | None


def count_mirrored(ledger: Ledger, job: Job) -> None:
    """Add a job to its submission's totals, in whatever state it is first seen. The caller inserts it."""
    writes.count_job(ledger, job, +1)


def record_mirrored_submit(ledger: Ledger, cluster: Cluster, first: int, count: int) -> None:
    """Record one event for a range of a cluster's jobs that are seen for the first time."""
    writes.record_submitted(ledger, cluster, first, count)


def move_mirrored(ledger: Ledger, job: Job, move: Move) -> None:
    """Make one of `MIRRORED_MOVES`, of which the schedd reports nothing but the new state."""
    writes.move(ledger, job, move)
    writes.record(ledger, job, MIRRORED_MOVES[move])


def complete_mirrored(
    ledger: Ledger, job: Job, exit_code: int | None, exit_signal: int | None, failed: bool
) -> None:
    """Complete a job. It leaves the queue when `refresh_mirrored` says that it has left its schedd's."""
    writes.move(ledger, job, Move.COMPLETE, failed=failed)
    writes.record(ledger, job, Event.Kind.COMPLETED, exit_code=exit_code, exit_signal=exit_signal)


def refresh_mirrored(
    ledger: Ledger, job: Job, copied: MirroredColumns, attributes: Ad, digest: int, left_at: float | None
) -> None:
    """Copy what the schedd reports of a job, other than its state. Only columns that differ are written.

    `left_at` is when the job left the schedd's queue, or None while it is still there.
    """
    reported = {
        **copied,
        "away": left_at is None,
        "in_queue": left_at is None,
        "left_at": left_at,
        "attributes": attributes,
        "mirror_digest": digest,
    }
    changed = {name: value for name, value in reported.items() if getattr(job, name) != value}
    if changed:
        writes.update(ledger, job, **cast(JobColumns, changed))


def record_mirrored_edit(ledger: Ledger, job: Job, changes: dict[str, list[str]]) -> None:
    """Record an edit made on the schedd. `changes` has the old and the new value of each attribute."""
    writes.record(ledger, job, Event.Kind.EDITED, changes=changes)


def lose_track(ledger: Ledger, job: Job) -> None:
    """Record that a job has left its schedd, whose history does not say how it ended."""
    writes.move(ledger, job, Move.VANISH, **leaving_held(job))
    reason = "Its ending is unknown: HTCondor's history does not say how it ended."
    writes.record(ledger, job, Event.Kind.VANISHED, reason)


def record_gone(ledger: Ledger, job: Job) -> None:
    """Send to history a job that is in neither its schedd's queue nor its schedd's history."""
    if job.state not in FINISHED:
        lose_track(ledger, job)
    writes.update(ledger, job, away=False, in_queue=False, left_at=ledger.now)


def find_again(ledger: Ledger, job: Job) -> None:
    """Put back in the queue, as idle, a job that was lost track of and that its schedd reports again."""
    writes.update(ledger, job, left_at=None, in_queue=True)
    writes.move(ledger, job, Move.REAPPEAR)
    writes.record(ledger, job, Event.Kind.EVICTED, "HTCondor has news of it again.")
