"""A job in a few words, for its row and its page."""

from __future__ import annotations

import signal
import time
from contextlib import suppress

from django.utils.text import capfirst

from caraway.protocol.hold_codes import DISK_SUBCODE, MEMORY_SUBCODE, HoldCode
from console.common import text
from console.jobs.hold_causes import HoldCause
from scheduler.jobs import deferral
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, State
from scheduler.models.jobs import ACTIVE
from scheduler.models.submissions import Universe

_HOLD_CAUSES: dict[int, str] = {
    HoldCode.Unspecified: "held for an error",
    HoldCode.UserRequest: "held on request",
    HoldCode.JobPolicy: "held by the job's own policy",
    HoldCode.JobPolicyUndefined: "held by a policy that could not be worked out",
    HoldCode.FailedToCreateProcess: "could not be started",
    HoldCode.UnableToOpenOutput: "could not open an output file",
    HoldCode.UnableToOpenInput: "could not open an input file",
    HoldCode.TransferOutputError: "could not send output back",
    HoldCode.TransferInputError: "could not fetch input",
    HoldCode.MaxTransferInputSizeExceeded: "had too much input to transfer",
    HoldCode.MaxTransferOutputSizeExceeded: "had too much output to transfer",
    HoldCode.IwdError: "could not enter the working directory",
    HoldCode.SubmittedOnHold: "submitted on hold",
    HoldCode.SpoolingInput: "waiting for input to be uploaded",
    HoldCode.MissedDeferredExecutionTime: "missed the time to start",
    HoldCode.StartdHeldJob: "held by a machine",
    HoldCode.UnableToInitUserLog: "could not write the user log",
    HoldCode.FailedToAccessUserAccount: "could not run as the owner's account",
    HoldCode.InvalidCronSettings: "held for a faulty schedule",
    HoldCode.SystemPolicy: "held by the pool's policy",
    HoldCode.JobOutOfResources: "used more than was asked for",
    HoldCode.FailedToCheckpoint: "a checkpoint file was missing",
    HoldCode.InvalidDockerImage: "its image could not be fetched",
    HoldCode.SingularityTestFailed: "its container could not be started",
    HoldCode.JobDurationExceeded: "ran for too long",
    HoldCode.JobExecuteExceeded: "ran for too long",
    HoldCode.PoolRestored: "may have run before the pool was restored",
    HoldCode.InteractiveJobLost: "its interactive session was lost",
    HoldCode.EnvironmentBuildFailed: "its environment could not be built",
}


def out_of_memory(code: int | None, subcode: int | None) -> bool:
    return code == HoldCode.JobOutOfResources and subcode in (0, MEMORY_SUBCODE)


def hold_cause(code: int, subcode: int) -> str:
    """The cause of a hold, worded to follow "3 jobs"."""
    if (code, subcode) == (HoldCode.JobOutOfResources, DISK_SUBCODE):
        return "ran out of scratch space"
    return (
        "ran out of memory"
        if out_of_memory(code, subcode)
        else _HOLD_CAUSES.get(code, f"held with code {code}")
    )


def filter_cause(cause: str) -> str:
    """Words for a value of the table's `cause` filter, which is a HoldCause or `loop`."""
    if cause == "loop":
        return "those held and released in a loop"
    code, subcode, holder = HoldCause.parse(cause)
    return f"this cause: {hold_cause(code, subcode)}" + (f" by {holder}" if holder else "")


def ending(exit_code: int | None, exit_signal: int | None) -> str:
    if exit_signal is None:
        return "" if exit_code is None else f"exit code {exit_code}"
    with suppress(ValueError):
        return f"signal {exit_signal} ({signal.Signals(exit_signal).name})"
    return f"signal {exit_signal}"


def run_seconds_at(
    now: float, state: int, deadline: float | None, wall_seconds: float, started_at: float | None
) -> float:
    """The wall time of all a job's runs, including the present one, from those fields of the job."""
    if state in ACTIVE and started_at and deadline is None:
        return wall_seconds + now - started_at
    if state == State.COMPLETED:
        return max(wall_seconds, 0.001)  # it did run, even if too briefly to be timed
    return wall_seconds


def run_seconds(job: Job) -> float:
    return run_seconds_at(time.time(), job.state, job.deadline, job.wall_seconds, job.started_at)


def due(job: Job) -> float | None:
    """When a deferred job is to start, if it has not yet."""
    return deferral.start_time(JobAd(job)) if job.deadline is not None else None


def note(job: Job, controlled: bool) -> str:
    """The table's Note for a job. For one that the viewer does not control, at most where it runs."""
    if controlled and (moment := due(job)):
        return f"Due {text.relative(time.time() - moment)}"
    if job.cluster.universe == Universe.SCHEDULER and not (controlled and job.state == State.HELD):
        return "A DAG's controller, which is not counted as a job"
    if job.state in ACTIVE:
        return job.host.rpartition("@")[2]
    if not controlled:
        return ""
    if job.state == State.IDLE and not job.in_queue:
        return "Kept back by max_idle or max_materialize"
    if job.state == State.COMPLETED:
        return capfirst(ending(job.exit_code, job.exit_signal)) if job.failed else ""
    if job.state == State.UNKNOWN:
        return "HTCondor's history does not say how it ended"
    return job.hold_reason or job.remove_reason
