"""`+Name` and `MY.Name`, which set any attribute except those that the server sets."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.submit.commands import table
from caraway.language.submit.commands.basics import DEFAULTS
from caraway.language.submit.commands.expressions import checked
from caraway.language.submit.commands.universes import UNIVERSES
from caraway.language.submit.commands.unsupported import check_attribute
from caraway.language.submit.job import Job
from caraway.language.submit.paths import grid_type
from caraway.language.values import Ad, quote

_SET_BY_SERVER = {"user", "osuser", "qdate", "enteredcurrentstatus", "jobstatus"}
_SET_BY_SERVER |= {"clusterid", "procid", "globaljobid", "totalsubmitprocs"}
_SET_BY_OTHER_RULES = frozenset({"deferraltime", "requirements"})
_SET_BY_RULES = """AccountingGroup AcctGroup AcctGroupUser Args Arguments Cmd ConcurrencyLimits CronDayOfMonth
    CronDayOfWeek CronHour CronMinute CronMonth DAGManNodesLog DeferralPrepTime DeferralWindow DiskUsage
    EmailAttributes Env EnvDelim Environment Err ExecutableSize FileSystemDomain GPUsMaxCapability
    GPUsMinCapability GPUsMinMemory GPUsMinRuntime HoldKillSig HoldReason HoldReasonCode ImageSize In Iwd
    JobLeaseDuration JobMaxRetries JobSubmitFile JobSubmitMethod JobSuccessExitCode JobUniverse KillSig
    MaxRequestDisk NextRequestDisk RetryRequestDisk
    MaxRequestMemory NextRequestMemory Out OutputDirectory Owner RemoveKillSig RequestCpus RequestDisk
    RequestGPUs RequestMemory RequireGPUs RetryRequestMemory ShouldTransferFiles StreamErr StreamIn
    StreamOut TransferErr TransferExecutable TransferIn TransferInput TransferInputSizeMB TransferOut
    TransferOutput TransferOutputRemaps UserLog WhenToTransferOutput
    AWSRegion EC2SessionToken OutputDestination ScitokensFile TransferPlugins x509userproxy
    EnvironmentFile EnvironmentInputs
    SuccessCheckpointExitCode TransferCheckpoint WantFTOnCheckpoint"""
# Names ignore letter case, so `+requestmemory` must replace RequestMemory rather than stand beside it.
USUAL_SPELLINGS = {
    name.lower(): name for name in (*_SET_BY_RULES.split(), *DEFAULTS, *table.ATTRIBUTES.values())
}


def rule(job: Job, key: str) -> Iterator[Callable[[Job], Ad]]:
    """Yield the rule for one `my.name` command, unless the server or another rule sets that attribute."""
    lower = key.removeprefix("my.")
    name = USUAL_SPELLINGS.get(lower, job.custom[key][len("my.") :])
    if lower == "jobstatus" and job.command(key) != "1" and not job.flag("hold", False):
        raise job.error(key, "the server sets it. To queue a job on hold, write hold = true")
    if lower in _SET_BY_SERVER:
        job.warn(key, f"The server sets {name}, so +{name} has no effect.")
        return
    is_request = lower.startswith("request") and f"request_{lower.removeprefix('request')}" in job.custom
    if lower in _SET_BY_OTHER_RULES or is_request:
        return
    try:
        classads.check_name(name)
    except BadInput as error:
        raise job.error(key, error.cause) from None

    def attribute(job: Job) -> Ad:
        text = job.command(key)
        try:
            text = checked(text or "undefined")
            check_attribute(name, text, forwarded=grid_type(job) == "condor")
        except BadInput as error:
            raise job.error(key, error.cause) from None
        if name == "Owner" and text not in ("undefined", quote(job.context.owner)):
            raise job.error(key, "a job belongs to the user who submits it")
        if name == "JobUniverse" and text not in map(str, UNIVERSES.values()):
            raise job.error(key, "that universe is not supported")
        return {} if name == "Owner" else {name: text}

    yield attribute
