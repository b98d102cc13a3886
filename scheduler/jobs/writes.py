"""The writing side of the ledger, which only the lifecycle may import.

Each function changes a loaded job or run in memory, and notes the change for the ledger to store.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Unpack

from caraway.errors import Conflict
from scheduler import db, signals
from scheduler.jobs.columns import JobColumns, RunColumns
from scheduler.jobs.counts import STATUS_WORDS, total_for
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.transitions import Move, next_state
from scheduler.models import Cluster, Event, Job, Run, State
from scheduler.models.events import NOT_IN_USER_LOGS
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, FINISHED
from scheduler.models.submissions import Universe

_IGNORED_BY_DAGS = frozenset({Event.Kind.SUBMITTED, Event.Kind.MATCHED, Event.Kind.RESIZED})


def update(ledger: Ledger, job: Job, **columns: Unpack[JobColumns]) -> None:
    """Set columns of a job, leaving its state as it is."""
    controller_leaves = "left_at" in columns and job.cluster.universe == Universe.SCHEDULER
    deferral_ends = job.deadline is not None and "deadline" in columns
    if controller_leaves or deferral_ends:  # either may change which total counts the job
        count_job(ledger, job, -1)
        _set(ledger, job, columns)
        count_job(ledger, job, +1)
    else:
        _set(ledger, job, columns)
    lost_its_run = "run_id" in columns and columns["run_id"] is None
    if "left_at" in columns or lost_its_run:
        ledger._pending.changed_clusters[job.cluster_id] = job.cluster


def move(ledger: Ledger, job: Job, move: Move, **columns: Unpack[JobColumns]) -> None:
    """Take a job to its next state, and its submission's totals with it.

    Raises Conflict, and changes nothing, if the transition table does not allow the move.
    """
    state = next_state(job.state, move)
    if job.left_at is not None:
        raise Conflict(f"Cannot {move} a job that has left the queue.")
    count_job(ledger, job, -1)
    if job.state == State.COMPLETED and job.cluster.universe != Universe.SCHEDULER:
        jobs = ledger.jobs_represented(job)
        ledger._pending.totals[job.submission_id].update(cleared=jobs, cleared_failed=jobs * job.failed)
    if job.state == State.SUSPENDED:
        seconds = ledger.now - job.entered_state_at
        columns["suspended_seconds"] = job.suspended_seconds + seconds
        if run := job.run:
            update_run(ledger, run, uncommitted_suspended_seconds=run.uncommitted_suspended_seconds + seconds)
    entered = {
        "state": state.value,
        "last_state": job.state,
        "entered_state_at": ledger.now,
        "auto_cluster_id": None,
    }
    _set(ledger, job, {**entered, **columns})
    count_job(ledger, job, +1)


def _set(ledger: Ledger, job: Job, columns: Mapping[str, object]) -> None:
    job.__dict__.update(columns)
    ledger._pending.job_changes[job.id].update(columns)


def update_run(ledger: Ledger, run: Run, **columns: Unpack[RunColumns]) -> None:
    """Set columns of a run. If they change what its agent must do, the agent's session is signalled."""
    run.__dict__.update(columns)
    if run.id:  # a new run is inserted with the values that it has by then
        ledger._pending.run_changes[run.id].update(columns)
    if "order" in columns or "discarded" in columns or columns.get("checked_at"):
        ledger._pending.topics.add(signals.orders_for(run.machine_id))


def open_run(ledger: Ledger, job: Job, run: Run) -> None:
    """Give a job an unsaved run. The run has no id until the ledger is flushed."""
    job.run = run
    ledger._pending.new_runs.append((job, run))
    ledger._pending.topics.add(signals.orders_for(run.machine_id))


def reopen_run(ledger: Ledger, job: Job, run: Run) -> None:
    job.run = run
    ledger._runs[run.id] = run
    update_run(ledger, run, ended_at=None, ending="")
    update(ledger, job, run_id=run.id)


def close_run(ledger: Ledger, job: Job, run: Run, **columns: Unpack[RunColumns]) -> None:
    """Part a job from its run. The columns must include `ended_at` and `ending`."""
    update_run(ledger, run, **columns)
    job.run = None
    update(ledger, job, run_id=None)


def count_job(ledger: Ledger, job: Job, step: int) -> None:
    """Add a job in its present state to its submission's totals, or with a step of -1 take it out."""
    totals = ledger._pending.totals[job.submission_id]
    step *= ledger.jobs_represented(job)
    if job.cluster.universe == Universe.SCHEDULER:
        winding_up = job.state == State.REMOVED and job.left_at is None  # its FINAL node may be yet to run
        totals["controllers"] += step * (job.state not in FINISHED or winding_up)
    else:
        totals[total_for(job.state, job.deadline)] += step
        totals["failed"] += step * job.failed


def count_cluster(ledger: Ledger, cluster: Cluster, jobs_by_state: Counter[int]) -> None:
    """Add the jobs of a new cluster to its submission's totals."""
    for state, count in jobs_by_state.items():
        column = "controllers" if cluster.universe == Universe.SCHEDULER else STATUS_WORDS[state]
        ledger._pending.totals[cluster.submission_id][column] += count


def record(
    ledger: Ledger, job: Job, kind: Event.Kind, reason: str = "", *, logged: bool = True, **data: object
) -> None:
    """Append an event to a job's history and, if it is `logged`, to its user log."""
    logged = logged and job.in_queue and kind not in NOT_IN_USER_LOGS
    _append(ledger, job.cluster, job.id, job.state, kind, reason, data, logged)
    if job.has_policy or job.cluster.throttled:
        ledger.wake(signals.APPLY_POLICY)


def record_submitted(ledger: Ledger, cluster: Cluster, first: int, count: int, reason: str = "") -> None:
    """Append one event for a range of a cluster's jobs."""
    data = {"first": first, "count": count}
    _append(ledger, cluster, None, State.IDLE.value, Event.Kind.SUBMITTED, reason, data, logged=True)


def _append(
    ledger: Ledger,
    cluster: Cluster,
    job_key: int | None,
    state: int,
    kind: Event.Kind,
    reason: str,
    data: Mapping[str, object],
    logged: bool,
) -> None:
    pending = ledger._pending
    if kind not in _IGNORED_BY_DAGS:
        pending.changed_clusters[cluster.id] = cluster
    if cluster.universe == Universe.GRID and cluster.id < CLUSTERS_PER_SCHEDD:
        ledger.wake(signals.TEND_GRID)
    logged_by = cluster.access_point_id if logged and cluster.logged else None
    if logged_by:
        pending.topics.add(signals.logs_for(logged_by))
    encoded = db.as_json(data) if data else "{}"
    pending.events.append(
        (ledger.now, kind.value, job_key, cluster.id, state, ledger.actor, reason, encoded, logged_by)
    )
