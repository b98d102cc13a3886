"""What a run has used, recorded on it and added to its job's totals, which jobs/measured.py reads."""

from __future__ import annotations

import math
from typing import Literal

import msgspec

from caraway.language.values import constant
from caraway.protocol import TransferStats, Usage
from scheduler.jobs import writes
from scheduler.jobs.ads import PROCESS_LIMIT_ERROR, JobAd
from scheduler.jobs.columns import JobColumns, RunColumns
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle.attributes import annotate
from scheduler.jobs.lifecycle.checkpoints import record_checkpoints
from scheduler.models import Event, Job, Run
from scheduler.models.transfers import JobTransfers, RunTransfer

LOGGED_GROWTH = 1.1  # the factor by which memory grows between two image size events of a run


def record_usage(ledger: Ledger, job: Job, run: Run, usage: Usage) -> None:
    """Record the CPU time, memory and disk that a run has used so far. No total or peak ever goes down."""
    _begin_measuring(ledger, job, run)
    user_cpu = max(usage.user_cpu, run.user_cpu)
    system_cpu = max(usage.system_cpu, run.system_cpu)
    peak_memory_kb = max(usage.peak_memory_kb, run.peak_memory_kb)
    peak_disk_kb = max(usage.peak_disk_kb, run.peak_disk_kb)
    writes.update(
        ledger,
        job,
        user_cpu=user_cpu,
        system_cpu=system_cpu,
        total_user_cpu=job.total_user_cpu + user_cpu - run.user_cpu,
        total_system_cpu=job.total_system_cpu + system_cpu - run.system_cpu,
        peak_memory_kb=peak_memory_kb,
        image_size_kb=max(job.image_size_kb, peak_memory_kb),
        peak_disk_kb=max(job.peak_disk_kb, peak_disk_kb),
        scratch_files=usage.scratch_files or job.scratch_files,
    )
    writes.update_run(
        ledger,
        run,
        wall_seconds=max(usage.wall_seconds, run.wall_seconds),
        user_cpu=user_cpu,
        system_cpu=system_cpu,
        peak_memory_kb=peak_memory_kb,
        peak_disk_kb=peak_disk_kb,
    )
    writes.update(ledger, job, cpus_usage=run.cpus_usage)
    if usage.process_limit_reached:
        limit = f"its limit of {usage.process_limit_reached:,} on {run.host.rpartition('@')[2]}"
        annotate(ledger, job, PROCESS_LIMIT_ERROR, f"The job was refused a new process or thread, at {limit}")
    if usage.checkpoints:
        record_checkpoints(ledger, job, run, usage.checkpoints)
        if usage.checkpoints.kept_seconds > run.committed_seconds:
            commit_time(ledger, job, run, usage.checkpoints.kept_seconds)


def record_progress(ledger: Ledger, job: Job, run: Run, usage: Usage) -> None:
    """Record the usage of a run that goes on. Its user log hears of each marked growth in its memory."""
    has_grown = _size_class(usage.peak_memory_kb) > _size_class(run.peak_memory_kb)
    record_usage(ledger, job, run, usage)
    record_outputs(ledger, job, run, usage.outputs)
    if has_grown and job.cluster.logged and not run.stopping:
        writes.record(ledger, job, Event.Kind.RESIZED, peak_memory_kb=run.peak_memory_kb)


def _size_class(size_kb: int) -> int:
    return math.floor(math.log(size_kb + 1, LOGGED_GROWTH))


def _begin_measuring(ledger: Ledger, job: Job, run: Run) -> None:
    """Start the totals from what is known already, such as the sizes that the job was submitted with."""
    if job.measured:
        return
    ad = JobAd(job)
    writes.update(
        ledger,
        job,
        image_size_kb=_submitted_size(ad, "imagesize"),
        peak_disk_kb=_submitted_size(ad, "diskusage"),
        total_user_cpu=job.user_cpu,
        total_system_cpu=job.system_cpu,
        slot_seconds=job.wall_seconds * run.weight,
        measured=True,
    )


def _submitted_size(ad: JobAd, name: str) -> int:
    size = constant(ad.get(name, "0"))
    return max(size, 0) if type(size) is int else 0


def record_inputs(ledger: Ledger, job: Job, run: Run, stats: TransferStats | None, ended_at: float) -> None:
    """Record the transfer of a run's inputs, which ended as its program started or the run failed."""
    if stats:
        started_at = max(ended_at - stats.seconds, run.created_at)
        _record_transfer(ledger, job, run, "inputs", stats, started_at, ended_at)


def record_outputs(
    ledger: Ledger, job: Job, run: Run, stats: TransferStats | None, exited_at: float | None = None
) -> None:
    """Record what a run has sent. Give `exited_at` once the run is closed, to date its last transfer."""
    if stats:
        _record_transfer(ledger, job, run, "outputs", stats, exited_at, run.ended_at)


def _record_transfer(
    ledger: Ledger,
    job: Job,
    run: Run,
    direction: Literal["inputs", "outputs"],
    stats: TransferStats,
    started_at: float | None,
    finished_at: float | None,
) -> None:
    _begin_measuring(ledger, job, run)
    stored = getattr(run, direction)
    before = None if stored is None else RunTransfer.load(stored)
    now = RunTransfer(
        seconds=stats.seconds, methods=stats.methods, started_at=started_at, finished_at=finished_at
    )
    totals = JobTransfers.load(getattr(job, direction))
    totals.update(before, now)
    of_run: RunColumns = {}
    of_run[direction] = msgspec.to_builtins(now)
    writes.update_run(ledger, run, **of_run)
    of_job: JobColumns = {}
    of_job[direction] = msgspec.to_builtins(totals)
    writes.update(ledger, job, **of_job)


def add_wall_time(ledger: Ledger, job: Job, seconds: float) -> None:
    writes.update(ledger, job, wall_seconds=job.wall_seconds + seconds)


def add_run_time(ledger: Ledger, job: Job, run: Run, seconds: float) -> None:
    """Add to a job the time for which a run's program ran, and that time by the weight of its slot."""
    add_wall_time(ledger, job, seconds)
    slot_seconds = job.slot_seconds + seconds * run.weight
    writes.update(ledger, job, last_wall_seconds=seconds, slot_seconds=slot_seconds)


def take_back_run_time(ledger: Ledger, job: Job, run: Run, seconds: float) -> None:
    """Undo `add_run_time`, for a run that was written off and turns out to count."""
    wall_seconds = max(job.wall_seconds - seconds, 0)
    slot_seconds = max(job.slot_seconds - seconds * run.weight, 0)
    writes.update(ledger, job, wall_seconds=wall_seconds, slot_seconds=slot_seconds)


def commit_time(ledger: Ledger, job: Job, run: Run, seconds: float) -> None:
    """Count the first `seconds` of a run as work that is kept. What was counted before is not added twice."""
    added = max(seconds - run.committed_seconds, 0)
    writes.update(
        ledger,
        job,
        committed_seconds=job.committed_seconds + added,
        committed_slot_seconds=job.committed_slot_seconds + added * run.weight,
        committed_suspended_seconds=job.committed_suspended_seconds + run.uncommitted_suspended_seconds,
    )
    writes.update_run(
        ledger, run, committed_seconds=run.committed_seconds + added, uncommitted_suspended_seconds=0
    )
