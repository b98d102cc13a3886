"""A grid job as submit commands for a remote schedd. Its policy, its logs and its DAG stay in this pool."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from caraway.language.submit.commands.custom import USUAL_SPELLINGS
from caraway.language.values import Ad, lowered, quote
from caraway.protocol.hold_codes import HoldCode
from scheduler.config import identity
from scheduler.files.plans import FilePlan
from scheduler.jobs.ads import overlaid
from scheduler.models import Launch
from scheduler.remote.errors import PermanentError
from scheduler.remote.htcondor.old_syntax import for_schedd
from scheduler.remote.job_files import STREAM_FILES, transfer_of

TOKEN = "CarawayLaunch"  # the attribute by which a launch is found again
READY = "CarawayReady"  # set last, and required by the job, so that a half-made job never starts
# A finished job waits a month for its outputs to be fetched
_LEAVE_IN_QUEUE = "(JobStatus == 3 || JobStatus == 4) && time() - EnteredCurrentStatus < 2592000"
# Unless the requirements name Arch, the bindings add the server's own
_ANY_ARCH = "TARGET.Arch =!= undefined"
# HTCondor's attributes that are passed on. Its others are made anew by the remote submit
_PASSED_ON = frozenset(
    """args arguments env envdelim environment killsig removekillsig holdkillsig killsigtimeout coresize
    stacksize jobmaxvacatetime maxjobretirementtime jobbatchname jobdescription projectname
    jobsuccessexitcode rank concurrencylimits preserverelativepaths requiregpus maxtransferoutputmb
    imagesize eraseoutputanderroronrestart successcheckpointexitcode transfercheckpoint
    wantftoncheckpoint""".split()  # noqa: SIM905
)
# Custom attributes that mean something only in this pool
_NOT_PASSED_ON = re.compile(
    r"dag(man|node|parent|_)|grid(job|resource)|caraway|submit_|remote_?iwd|user$|osuser$|requirements$|request"
)
_MAY_NAME_A_FILE = re.compile(
    "transfer|proxy|cred|token|auth|file|image$|manifest|cmd|dir|path|log|plugin|common|checkpoint|input|output"
)


class RemoteJob(NamedTuple):
    commands: dict[str, str]
    later: Ad
    """Attributes to set after spooling, so that the bindings do not open a file that one of them names."""


def _escaped(text: str) -> str:
    return re.sub("[\r\n]", " ", text).replace("$", "$(DOLLAR)")


def _ad_of(launch: Launch) -> Ad:
    """The job's ad, in which +remote_Name overrides Name, as in HTCondor."""
    ad = overlaid(launch.job.cluster.ad, launch.job.attributes)
    prefixed = {name: text for name, text in ad.items() if name.lower().startswith("remote_")}
    plain = {name: text for name, text in ad.items() if name not in prefixed}
    merged = overlaid(plain, {name[len("remote_") :]: text for name, text in prefixed.items()})
    return {name: text for name, text in merged.items() if text != "undefined"}


def remote_job(launch: Launch, plan: FilePlan, owner: str, folder: Path) -> RemoteJob:
    """What to submit for a launch whose inputs are in the folder."""
    ad = _ad_of(launch)
    later = Ad()
    own = lowered(ad)
    requirements = f"({own.get('requirements', 'true')}) && {_ANY_ARCH} && MY.{READY} =?= true"
    commands = {
        "requirements": for_schedd("Requirements", requirements),
        "priority": str(launch.job.priority),
        "leave_in_queue": _LEAVE_IN_QUEUE,
        f"MY.{TOKEN}": quote(launch.token),
        "MY.CarawayPool": quote(identity.pool_id()),
        "MY.JobBatchName": for_schedd("JobBatchName", quote(launch.job.submission.name)),
    }
    if group := plan.ad.text("AcctGroup"):
        commands |= {"accounting_group": group, "accounting_group_user": owner}
    for name, text in ad.items():
        key = name.lower()
        resource = name[len("request") :]
        if key.startswith("request") and resource.lower().isalnum():
            commands[f"request_{resource}"] = for_schedd(name, text)
        elif key in _PASSED_ON:
            commands[f"MY.{name}"] = for_schedd(name, text)
        elif key not in USUAL_SPELLINGS and not _NOT_PASSED_ON.match(key):
            if _MAY_NAME_A_FILE.search(key):
                later[name] = for_schedd(name, text)
            else:
                commands[f"MY.{name}"] = for_schedd(name, text)
    for old, new in (("args", "Arguments"), ("env", "Environment")):
        if old in own and new.lower() not in own:  # submitting adds an empty one, which would win
            commands[f"MY.{new}"] = "undefined"
    commands |= _file_commands(plan, folder)
    escaped = {name: _escaped(text) for name, text in commands.items()}
    return RemoteJob(escaped, later | {READY: "true"})


def _file_commands(plan: FilePlan, folder: Path) -> dict[str, str]:
    transfer = transfer_of(plan)
    program = next((source.name for source in transfer.inputs if source.program), "")
    names = sorted(path.name for path in folder.iterdir())
    for name in names:
        if name != name.strip() or re.search(r'[,"\\]|\$\$\(', name) or not name.isprintable():
            raise PermanentError(
                f"HTCondor cannot take an input named {name!r}.", HoldCode.TransferInputError
            )
    commands = {
        "initialdir": str(folder),
        "executable": str(folder / program) if program else plan.text("Cmd").rstrip("\\"),
        "transfer_executable": str(bool(program)),
        "should_transfer_files": "YES",
        "transfer_input_files": ",".join(name for name in names if name != program),
        "skip_filechecks": "true",
    }
    stdin = posixpath.basename(plan.text("In"))
    if plan.text("In") != "/dev/null" and stdin in names:
        commands["input"] = stdin
    for stream, command in (("stdout", "output"), ("stderr", "error")):
        if plan.merged(stream) in transfer.destination.streams:
            commands[command] = STREAM_FILES[plan.merged(stream)]
    if transfer.keeps_work:
        commands["when_to_transfer_output"] = "ON_EXIT_OR_EVICT"
    if transfer.outputs is not None:
        outputs = quote(",".join(source.path for source in transfer.outputs))
        commands["MY.TransferOutput"] = for_schedd("TransferOutput", outputs)
    elif transfer.with_folders:  # HTCondor can send new folders only with all else that is there
        commands["MY.TransferOutput"] = quote("./")
    return {name: text for name, text in commands.items() if text}
