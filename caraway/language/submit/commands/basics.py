"""The attributes that every job has, its owner and universe, and the commands that set one attribute."""

from __future__ import annotations

import re

from caraway.language.concurrency import LONGEST_NAME, is_limit, limit_words
from caraway.language.strings import words
from caraway.language.submit.commands import table
from caraway.language.submit.commands.expressions import expression, numeric
from caraway.language.submit.commands.table import (
    EXPRESSIONS,
    FLAGS,
    INTEGERS,
    KNOBS,
    REFUSED,
    STRINGS,
    WITHOUT_EFFECT,
)
from caraway.language.submit.commands.universes import VANILLA, universe_number
from caraway.language.submit.commands.unsupported import NUMBERS, refused_settings
from caraway.language.submit.job import Job
from caraway.language.submit.paths import grid_type
from caraway.language.values import Ad, literal, quote

SPOOLING = "Spooling input data files"
PLAIN_COMMANDS = frozenset({*EXPRESSIONS, *STRINGS, *INTEGERS, *FLAGS, *REFUSED, *WITHOUT_EFFECT})

_NOTIFICATIONS = ("NEVER", "ALWAYS", "COMPLETE", "ERROR", "START")
_MIN_LEASE_SECONDS = 20
# A finished job waits up to ten days for condor_transfer_data.
_LEAVE_UNTIL_FETCHED = (
    "JobStatus == 4 && (time() - (CompletionDate ?: time())) < 864000"
    " && (StageOutFinish ?: 0) < EnteredCurrentStatus"
)
_COUNTERS = """CommittedSlotTime CommittedSuspensionTime CommittedTime CumulativeSlotTime
    CumulativeSuspensionTime CurrentHosts ExitStatus JobNotification JobPrio LastSuspensionTime NumCkpts
    NumJobCompletions NumJobStarts NumRestarts NumSystemHolds TotalSuspensions"""
_REALS = "CumulativeRemoteSysCpu CumulativeRemoteUserCpu Rank RemoteSysCpu RemoteUserCpu RemoteWallClockTime"
DEFAULTS = {
    "MyType": '"Job"',
    "TargetType": '"Machine"',
    "MinHosts": "1",
    "MaxHosts": "1",
    "ExitBySignal": "false",
    "LeaveJobInQueue": "false",
    **dict.fromkeys(_COUNTERS.split(), "0"),
    **dict.fromkeys(_REALS.split(), "0.0"),
}


def defaults(job: Job) -> Ad:
    context = job.context
    ad = {
        "ClusterId": str(context.cluster_id),
        "Owner": quote(context.owner),
        "QDate": str(context.now),
        "EnteredCurrentStatus": str(context.now),
        "TotalSubmitProcs": str(job.count),
        **DEFAULTS,
    }
    if context.uid_domain:
        ad["User"] = quote(f"{context.owner}@{context.uid_domain}")
    if job.description.directory is not None:
        ad["JobSubmitMethod"] = "0"
    if job.description.file:
        ad["JobSubmitFile"] = quote(job.description.file)
    if context.spool:
        ad["LeaveJobInQueue"] = _LEAVE_UNTIL_FETCHED
    return ad


def plain(command: str, job: Job) -> Ad:
    """The rule for a command that is only a line in `table`: set its attribute, refuse it or warn of it."""
    value = job.command(command)
    if not value:
        return {}
    if table.BOOLEANS.get(value.lower(), True):  # turning a feature off needs no support
        if command in REFUSED:
            raise job.error(command, f"{REFUSED[command]} are not supported")
        if command in WITHOUT_EFFECT:
            job.warn(command, f"{command} is not supported, and has no effect.")
    if command in EXPRESSIONS:
        attribute = EXPRESSIONS[command]
        text = expression(job, command)
        return {attribute: numeric(job, command, text) if attribute.lower() in NUMBERS else text}
    if command in STRINGS:
        return {STRINGS[command]: quote(value.strip('"') if command.startswith("batch_") else value)}
    if command in INTEGERS:
        if command == "max_materialize" and job.integer(command) < 1:
            return {}  # no limit
        if command == "max_idle" and job.integer(command) < 1:
            raise job.error(command, "it must be at least 1")
        return {INTEGERS[command]: str(job.integer(command))}
    return {FLAGS[command]: literal(job.flag(command, False))} if command in FLAGS else {}


def refusals(job: Job) -> Ad:
    """A rule that sets nothing, and raises for the first command whose value is not supported."""
    for command, cause in refused_settings(job):
        raise job.error(command, cause)
    return {}


def universe(job: Job) -> Ad:
    """JobUniverse, and the lease, which only vanilla jobs have by default. A lease of 0 means none."""
    number = universe_number(job)
    lease = expression(job, "job_lease_duration")
    ad = {"JobUniverse": str(number)}
    seconds = int(lease) if lease.lstrip("-").isdigit() else 0
    if seconds != 0 and seconds < _MIN_LEASE_SECONDS:
        lease = str(_MIN_LEASE_SECONDS)
    if lease != "0" and (lease or number == VANILLA):
        default = job.context.knobs.get("JOB_DEFAULT_LEASE_DURATION", KNOBS["JOB_DEFAULT_LEASE_DURATION"])
        ad["JobLeaseDuration"] = lease or default
    return ad


def status(job: Job) -> Ad:
    """JobStatus: idle, or held at the user's request or until the input files are spooled."""
    if job.flag("hold", False):
        if job.context.spool:
            raise job.error("hold", "a job cannot be submitted on hold with -spool or -remote")
        return {
            "JobStatus": "5",
            "HoldReason": '''"submitted on hold at user's request"''',
            "HoldReasonCode": "15",
        }
    if job.context.spool:
        return {"JobStatus": "5", "HoldReason": quote(SPOOLING), "HoldReasonCode": "16"}
    return {"JobStatus": "1"}


def accounting(job: Job) -> Ad:
    for command in ("accounting_group", "accounting_group_user"):
        if re.search(r"\s", job.command(command)):
            raise job.error(command, "the name cannot hold a blank")
    ad = Ad()
    group = job.command("accounting_group")
    user = job.command("accounting_group_user")
    if job.flag("nice_user", False):
        if group:
            job.warn(
                "nice_user", "nice_user has no effect on the share of a job that names an accounting_group."
            )
        group = group or "nice-user"
        if not job.command("max_job_retirement_time"):
            ad["MaxJobRetirementTime"] = "0"
    if group or user:
        user = user or job.context.owner
        ad |= {"AcctGroupUser": quote(user), "AccountingGroup": quote(f"{group}.{user}" if group else user)}
    if group:
        ad["AcctGroup"] = quote(group)
    return ad


def concurrency_limits(job: Job) -> Ad:
    names = limit_words(job.command("concurrency_limits"))
    if computed := expression(job, "concurrency_limits_expr"):
        if names:
            raise job.error("concurrency_limits_expr", "it cannot be used together with concurrency_limits")
        return {"ConcurrencyLimits": computed}
    for word in names:
        if not is_limit(word, for_htcondor=False):
            name = f"a name or set.name of at most {LONGEST_NAME} characters"
            raise job.error("concurrency_limits", f"each limit is {name}, perhaps followed by :weight")
        if grid_type(job) == "condor" and not is_limit(word, for_htcondor=True):
            cause = "HTCondor's limits have names of letters, digits and _, with at most one dot"
            raise job.error("concurrency_limits", cause)
    return {"ConcurrencyLimits": quote(",".join(sorted(names)))} if names else {}


def notification(job: Job) -> Ad:
    ad = Ad()
    if when := job.choice("notification", _NOTIFICATIONS):
        ad["JobNotification"] = str(_NOTIFICATIONS.index(when))
    if names := words(job.command("email_attributes")):
        ad["EmailAttributes"] = quote(",".join(names))
    return ad
