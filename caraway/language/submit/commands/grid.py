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
MAX_USER_DATA_BYTES = 16_384

_FILE_COMMANDS = KEY_COMMANDS | {"ec2_user_data_file": "EC2UserDataFile"}
_RESOURCE_FORMS = {"ec2": "ec2 URL", "condor": "condor SCHEDD COLLECTOR"}
_DEFERRAL_COMMAND = re.compile(r"deferral_time|cron_(minute|hour|month|day_of_\w+)")


def resource_words(text: str) -> list[str]:
    """The words of a `grid_resource`, with its type in lower case. Raises BadInput for an unknown form."""
    kind, *rest = text.split() or [""]
    if len(rest) + 1 != len(_RESOURCE_FORMS.get(kind.lower(), "").split()):
        raise BadInput(f"A grid resource is one of: {'; '.join(_RESOURCE_FORMS.values())}.")
    return [kind.lower(), *rest]


def _private_file(job: Job, command: str) -> str:
    """The path of the file that the command names, or "" if it is unset.

    Errors never quote the value, which may be the key itself, typed in by mistake.
    """
    value = job.command(command)
    if value and re.fullmatch("from instance|use_instance_role", value, re.IGNORECASE):
        raise job.error_at(command, f"{command}: a job cannot use the server's own AWS credentials.")
    if value and job.description.directory is None:
        instead = "Give ec2_user_data" if "data" in command else "Save your keys on the Account page"
        cause = f"{command} names a file of the submitter's, so it works only with condor_submit."
        raise job.error_at(command, f"{cause} {instead} instead.")
    return value and paths.joined(paths.working_directory(job), value)


def read_private_files(job: Job) -> None:
    """Read the EC2 keys and user data into `description.private`, on the submitter's machine.

    They travel beside the description, and never enter an ad.
    """
    if paths.grid_type(job) != "ec2":
        return
    private = job.description.private
    for command in _FILE_COMMANDS:
        path = _private_file(job, command)
        if path and path not in private:
            try:
                with open(path, "rb", opener=OPENER.get()) as file:
                    data = file.read(MAX_USER_DATA_BYTES + 1)
            except OSError as error:
                cause = f"Cannot read the file that {command} names: {error.strerror}."
                raise job.error_at(command, cause) from None
            if len(data) > MAX_USER_DATA_BYTES:
                raise job.error_at(
                    command, f"The file that {command} names is over {MAX_USER_DATA_BYTES:,} bytes."
                )
            is_key = command in KEY_COMMANDS
            private[path] = data.decode(errors="replace") if is_key else base64.b64encode(data).decode()


def attributes(job: Job) -> Ad:
    """The rule for the grid universe: GridResource, and the EC2 attributes of an EC2 job."""
    if not paths.in_grid_universe(job):
        if job.command("grid_resource"):
            raise job.error("grid_resource", "it needs universe = grid")
        return {}
    if not job.command("grid_resource"):
        raise job.error("universe", "a grid job needs a grid_resource")
    resource = job.converted("grid_resource", resource_words)
    for command in filter(_DEFERRAL_COMMAND.fullmatch, job.given):
        if job.command(command):
            raise job.error(command, "a grid job cannot be deferred")
    ad = {"GridResource": quote(" ".join(resource))}
    if resource[0] == "ec2":
        ad |= _ec2(job)
    return ad


def _ec2(job: Job) -> Ad:
    values = {name: job.command(command) for command, name in EC2_STRINGS.items()}
    values |= {name: _private_file(job, command) for command, name in _FILE_COMMANDS.items()}
    if not values["EC2AmiID"]:
        raise job.error("grid_resource", "an EC2 job needs an image, as ec2_ami_id")
    if len({bool(values[name]) for name in KEY_ATTRIBUTES}) > 1:
        raise BadInput(f"Give both {' and '.join(KEY_COMMANDS)}, or neither to use your account's keys.")
    if values["EC2IamProfileArn"] and values["EC2IamProfileName"]:
        raise job.error("ec2_iam_profile_name", "it cannot be used together with ec2_iam_profile_arn")
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)?", values["EC2SpotPrice"], re.ASCII):
        raise job.error("ec2_spot_price", "it must be a price in dollars an hour, such as 0.05")
    if len(values["EC2UserData"].encode()) > MAX_USER_DATA_BYTES:
        raise job.error("ec2_user_data", f"EC2 takes at most {MAX_USER_DATA_BYTES:,} bytes")
    return {name: quote(value) for name, value in values.items() if value} | _tags(job)


def _tags(job: Job) -> Ad:
    """The attributes for `ec2_tag_NAME` commands.

    `ec2_tag_names` gives the names their letter case. The Name tag defaults to the executable, which for an
    EC2 job is only a label.
    """
    spellings = {name.lower(): name for name in words(job.command("ec2_tag_names"))}
    tags = {}
    for key in [key for key in job.custom if key.startswith(EC2_TAG)]:
        name = key.removeprefix(EC2_TAG)
        if not re.fullmatch(r"\w{1,100}", name, re.ASCII):
            raise job.error(key, "a tag's name is made of letters, digits and _")
        tags[spellings.pop(name, job.custom[key][len(EC2_TAG) :])] = job.command(key)
    if spellings:
        raise job.error("ec2_tag_names", f"there is no line {EC2_TAG}{min(spellings.values())} = VALUE")
    if "name" not in map(str.lower, tags) and job.flag("wantnametag", True):
        tags["Name"] = job.command("executable")
    ad = {f"EC2Tag{name}": quote(value) for name, value in tags.items()}
    return ad | {"EC2TagNames": quote(",".join(tags))} if tags else {}
