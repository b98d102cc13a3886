"""User logs that their access point cannot write. Their events wait there: see agent/log_backlog.py."""

from __future__ import annotations

import msgspec

from caraway.protocol import LogTrouble
from scheduler import signals
from scheduler.execution.user_logs import log_paths
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, Machine


def note(machine: Machine, troubles: list[LogTrouble]) -> None:
    """What its agent says with each heartbeat. Call as the writer."""
    if (stored := msgspec.to_builtins(troubles) or None) != machine.log_troubles:
        Machine.objects.filter(id=machine.id).update(log_troubles=stored)
        signals.announce(signals.MACHINES)


def troubles_of(machine: Machine) -> list[LogTrouble]:
    return msgspec.convert(machine.log_troubles, list[LogTrouble]) if machine.log_troubles else []


def sentence(trouble: LogTrouble) -> str:
    fate = "Its events are kept, and will be written once it can be."
    if trouble.events_dropped:
        fate = "It has had more events than can be kept, so only the earlier ones will be written."
    return f"The user log {trouble.path} cannot be written: {trouble.error}. {fate}"


def of_job(job: Job) -> list[str]:
    if not job.cluster.logged:
        return []
    machines = Machine.objects.filter(id=job.cluster.access_point_id or 0, log_troubles__isnull=False)
    return [
        sentence(trouble)
        for machine in machines.only("log_troubles")
        for trouble in troubles_of(machine)
        if trouble.account == job.owner.unix_account and trouble.path in log_paths(JobAd(job))
    ]
