"""The grid universe's commands: `grid_resource`, and the `ec2_*` family."""

from __future__ import annotations

import base64
import re

from caraway.errors import BadInput
from caraway.language.strings import words
from caraway.language.submit import paths
from caraway.language.submit.commands.table import EC2_STRINGS, EC2_TAG
from caraway.language.submit.job import Job
from caraway.language.text_files import OPENER
from caraway.language.values import Ad, quote

KEY_COMMANDS = {"ec2_access_key_id": "EC2AccessKeyId", "ec2_secret_access_key": "EC2SecretAccessKey"}
KEY_ATTRIBUTES = tuple(KEY_COMMANDS.values())
UNAVAILABLE = ("GridResourceUnavailableTime", "GridResourceUnavailableReason")
"""Since when, and why, a job cannot be seen at its grid resource."""
REPORTED = frozenset(
    {"GridJobId", "GridJobStatus", "EC2InstanceName", "EC2RemoteVirtualMachineName", "EC2PublicIpAddress"}
    | {"EC2PrivateIpAddress", "EC2SpotRequestID", "EC2StatusReasonCode", *UNAVAILABLE}
)
"""The attributes that describe a job's latest launch."""
MOST_USER_DATA = 16_384

_FILE_COMMANDS = KEY_COMMANDS | {"ec2_user_data_file": "EC2UserDataFile"}
_FORMS = {"ec2": "ec2 URL", "condor": "condor SCHEDD COLLECTOR"}
_TIMED = re.compile(r"deferral_time|cron_(minute|hour|month|day_of_\w+)")


def resource_words(text: str) -> list[str]:
    kind, *rest = text.split() or [""]
    if len(rest) + 1 != len(_FORMS.get(kind.lower(), "").split()):
        raise BadInput(f"A grid resource is one of: {'; '.join(_FORMS.values())}.")
    return [kind.lower(), *rest]


def _key_file(job: Job, command: str) -> str:
    """Its faults never repeat the value, which may be the key itself, typed in by mistake."""
    value = job.command(command)
    if value and re.fullmatch("from instance|use_instance_role", value, re.IGNORECASE):
        raise job.placed(command, f"{command}: a job cannot use the server's own AWS credentials.")
    if value and job.description.directory is None:
        instead = "Give ec2_user_data" if "data" in command else "Save your keys on the Account page"
        cause = f"{command} names a file of the submitter's, so it works only with condor_submit."
        raise job.placed(command, f"{cause} {instead} instead.")
    return value and paths.joined(paths.working_directory(job), value)


def read_private_files(job: Job) -> None:
    """On the submitter's side. What is read travels beside the description, and never enters an ad."""
    private = job.description.private
    for command in _FILE_COMMANDS if paths.grid_type(job) == "ec2" else ():
        if (path := _key_file(job, command)) and path not in private:
            try:
                with open(path, "rb", opener=OPENER.get()) as file:
                    data = file.read(MOST_USER_DATA + 1)
            except OSError as error:
                cause = f"Cannot read the file that {command} names: {error.strerror}."
                raise job.placed(command, cause) from None
            if len(data) > MOST_USER_DATA:
                raise job.placed(command, f"The file that {command} names is over {MOST_USER_DATA:,} bytes.")
            is_key = command in KEY_COMMANDS
            private[path] = data.decode(errors="replace") if is_key else base64.b64encode(data).decode()


def attributes(job: Job) -> Ad:
    if not paths.in_grid_universe(job):
        if job.command("grid_resource"):
            raise job.fault("grid_resource", "it needs universe = grid")
        return {}
    if not job.command("grid_resource"):
        raise job.fault("universe", "a grid job needs a grid_resource")
    resource = job.converted("grid_resource", resource_words)
    for command in filter(_TIMED.fullmatch, job.given):
        if job.command(command):
            raise job.fault(command, "a grid job cannot be deferred")
    return {"GridResource": quote(" ".join(resource))} | (_ec2(job) if resource[0] == "ec2" else {})


def _ec2(job: Job) -> Ad:
    values = {name: job.command(command) for command, name in EC2_STRINGS.items()}
    values |= {name: _key_file(job, command) for command, name in _FILE_COMMANDS.items()}
    if not values["EC2AmiID"]:
        raise job.fault("grid_resource", "an EC2 job needs an image, as ec2_ami_id")
    if len({bool(values[name]) for name in KEY_ATTRIBUTES}) > 1:
        raise BadInput(f"Give both {' and '.join(KEY_COMMANDS)}, or neither to use your account's keys.")
    if values["EC2IamProfileArn"] and values["EC2IamProfileName"]:
        raise job.fault("ec2_iam_profile_name", "it cannot be used together with ec2_iam_profile_arn")
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)?", values["EC2SpotPrice"], re.ASCII):
        raise job.fault("ec2_spot_price", "it must be a price in dollars an hour, such as 0.05")
    if len(values["EC2UserData"].encode()) > MOST_USER_DATA:
        raise job.fault("ec2_user_data", f"EC2 takes at most {MOST_USER_DATA:,} bytes")
    return {name: quote(value) for name, value in values.items() if value} | _tags(job)


def _tags(job: Job) -> Ad:
    """ec2_tag_names gives the letter case of names. The executable, which is only a label, is the Name."""
    spelt = {name.lower(): name for name in words(job.command("ec2_tag_names"))}
    tags = {}
    for key in [key for key in job.custom if key.startswith(EC2_TAG)]:
        name = key.removeprefix(EC2_TAG)
        if not re.fullmatch(r"\w{1,100}", name, re.ASCII):
            raise job.fault(key, "a tag's name is made of letters, digits and _")
        tags[spelt.pop(name, job.custom[key][len(EC2_TAG) :])] = job.command(key)
    if spelt:
        raise job.fault("ec2_tag_names", f"there is no line {EC2_TAG}{min(spelt.values())} = VALUE")
    if "name" not in map(str.lower, tags) and job.flag("wantnametag", True):
        tags["Name"] = job.command("executable")
    ad = {f"EC2Tag{name}": quote(value) for name, value in tags.items()}
    return ad | {"EC2TagNames": quote(",".join(tags))} if tags else {}
