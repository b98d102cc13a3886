"""What a user log tells of a run's usage. It is read from the run's row, so it needs no event of its own."""

from __future__ import annotations

from typing import Literal

from caraway.language import user_log
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, Run
from scheduler.models.transfers import JobTransfers, RunTransfer, Stored


def of_run(run: Run | None) -> user_log.Usage:
    if run is None:
        return user_log.Usage()
    return user_log.Usage(run.user_cpu, run.system_cpu, run.bytes_sent, run.bytes_received)


def of_job(job: Job) -> user_log.Usage:
    """The totals of all its runs."""
    sent = JobTransfers.load(job.outputs).total.bytes if job.outputs else 0
    received = JobTransfers.load(job.inputs).total.bytes if job.inputs else 0
    return user_log.Usage(job.total_user_cpu, job.total_system_cpu, sent, received)


def events_before_start(head: user_log.Head, run: Run | None) -> str:
    """The events for the transfer of a run's inputs, if it had one."""
    if run is None or run.inputs is None:
        return ""
    return _transfer_events(head, "input", run.inputs, to_host=run.host.rpartition("@")[2])


def events_after_exit(head: user_log.Head, run: Run | None) -> str:
    """The events for an ended run's final size, and for the transfer of its outputs."""
    if run is None or run.started_at is None:
        return ""
    exited_at = RunTransfer.load(run.outputs).started_at or head.at
    size = user_log.image_size(head._replace(at=exited_at), run.peak_memory_kb) if run.peak_memory_kb else ""
    return size + _transfer_events(head, "output", run.outputs)


def _transfer_events(
    head: user_log.Head, files: Literal["input", "output"], stored: Stored | None, to_host: str = ""
) -> str:
    transfer = RunTransfer.load(stored)
    if transfer.started_at is None or transfer.finished_at is None:
        return ""
    started = user_log.transfer_started(head._replace(at=transfer.started_at), files, to_host)
    return started + user_log.transfer_finished(head._replace(at=transfer.finished_at), files)


def resources(ad: JobAd, run: Run | None, at: float) -> list[user_log.Resource]:
    """The table of what a run used, asked for and was given, as of an event's time."""
    if run is None or run.slot_id is None:
        return []
    rows = (
        ("Cpus", run.cpus_usage, "RequestCpus", run.cpus),
        ("Disk (KB)", run.peak_disk_kb or ad.number("DiskUsage"), "RequestDisk", run.disk_kb),
        ("Memory (MB)", (run.peak_memory_kb + 1023) // 1024, "RequestMemory", run.memory_mb),
    )
    table = [
        user_log.Resource(label, used, ad.number(name) or given, given) for label, used, name, given in rows
    ]
    busy_seconds = (run.ended_at or at) - run.created_at
    return [
        *table,
        user_log.Resource("TimeExecute (s)", round(run.wall_seconds)),
        user_log.Resource("TimeSlotBusy (s)", round(max(busy_seconds, run.wall_seconds))),
    ]


def eviction(
    head: user_log.Head, ad: JobAd, run: Run | None, reason: str, code: int, subcode: int = 0
) -> str:
    return user_log.evicted(head, of_run(run), reason, resources(ad, run, head.at), code, subcode)
