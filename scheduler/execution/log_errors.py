"""User logs that an access point cannot write. Their events wait there: see caraway/agent/user_logs."""

from __future__ import annotations

import msgspec

from caraway.protocol import LogError
from scheduler import signals
from scheduler.execution.user_logs import log_paths
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, Machine


def note(machine: Machine, errors: list[LogError]) -> None:
    """Store the errors that a heartbeat reports. The caller holds the writer's lock."""
    stored = msgspec.to_builtins(errors) or None
    if stored != machine.log_errors:
        Machine.objects.filter(id=machine.id).update(log_errors=stored)
        signals.announce(signals.MACHINES)


def errors_of(machine: Machine) -> list[LogError]:
    return msgspec.convert(machine.log_errors, list[LogError]) if machine.log_errors else []


def sentence(log: LogError) -> str:
    """What to tell the log's owner."""
    outlook = "Its events are kept, and will be written once it can be."
    if log.events_dropped:
        outlook = "It has had more events than can be kept, so only the earlier ones will be written."
    return f"The user log {log.path} cannot be written: {log.error}. {outlook}"


def of_job(job: Job) -> list[str]:
    """A sentence for each of the job's logs that cannot be written."""
    if not job.cluster.logged:
        return []
    machines = Machine.objects.filter(id=job.cluster.access_point_id or 0, log_errors__isnull=False)
    return [
        sentence(log)
        for machine in machines.only("log_errors")
        for log in errors_of(machine)
        if log.account == job.owner.unix_account and log.path in log_paths(JobAd(job))
    ]
