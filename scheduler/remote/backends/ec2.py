"""`grid_resource = ec2 URL`: the job runs for as long as its instance does."""

from __future__ import annotations

import base64
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from botocore import exceptions
from botocore.parsers import ResponseParserError

from caraway.errors import BadInput, NotAllowed
from caraway.language import classads
from caraway.language.strings import words
from caraway.language.submit.commands.grid import KEY_ATTRIBUTES
from caraway.language.values import quote
from scheduler.accounts import keys
from scheduler.config import identity, knobs
from scheduler.db import chunks
from scheduler.jobs.ads import JobAd
from scheduler.models import Launch
from scheduler.models.jobs import PROCS_PER_CLUSTER
from scheduler.remote.backends.base import Backend, RemoteState, RemoteStatus
from scheduler.remote.errors import OutOfCapacity, PermanentError, RemoteError, TransientError, Unauthorized

if TYPE_CHECKING:
    from boto3 import Session
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_ec2.type_defs import InstanceTypeDef

POOL_TAG = "caraway:pool"  # tells this pool's instances from those of another in the same AWS account
LAUNCH_TAG = "caraway:launch"
JOB_TAG = "caraway:job"
CONSISTENT_AFTER = 300  # seconds for which EC2's answers may leave out an instance
_MOST_FILTER_VALUES = 190  # one call takes 200
_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d{1,2}"
_AWS = re.compile(rf"ec2(?:-fips)?(?:\.{_REGION})?\.(?:amazonaws\.com(?:\.cn)?|amazonaws\.eu|api\.aws)")
_PLAIN_URL = re.compile(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?", re.ASCII | re.I)
_TRANSIENT_CODES = frozenset(
    {"RequestLimitExceeded", "Throttling", "ThrottlingException", "EC2ThrottledException", "RequestExpired"}
    | {"RequestTimeout", "IncorrectInstanceState", "PendingVerification"}
    | {"InvalidInstanceID.NotFound"}
)
_CAPACITY_CODES = frozenset(
    {"InstanceLimitExceeded", "VcpuLimitExceeded", "MaxSpotInstanceCountExceeded", "VolumeLimitExceeded"}
    | {"MaxIOPSLimitExceeded", "NetworkInterfaceLimitExceeded", "AddressLimitExceeded", "HostLimitExceeded"}
    | {"ResourceLimitExceeded", "ReservationCapacityExceeded", "UnfulfillableCapacity", "SpotMaxPriceTooLow"}
)
_UNAUTHORIZED_CODES = frozenset({"SignatureDoesNotMatch", "InvalidClientTokenId", "ExpiredToken", "Blocked"})
_STATES = {
    "pending": RemoteState.WAITING,
    "running": RemoteState.RUNNING,
    "stopped": RemoteState.EXITED,
    "terminated": RemoteState.EXITED,
}
_NORMAL_SHUTDOWNS = ("", "Client.UserInitiatedShutdown", "Client.InstanceInitiatedShutdown")
# Attributes of the job, each with the field of the instance that it shows
_REPORTED = {
    "EC2InstanceName": "InstanceId",
    "EC2RemoteVirtualMachineName": "PublicDnsName",
    "EC2PublicIpAddress": "PublicIpAddress",
    "EC2PrivateIpAddress": "PrivateIpAddress",
    "EC2SpotRequestID": "SpotInstanceRequestId",
}
# Parameters of RunInstances that are one attribute of the job
_PLAIN_PARAMETERS = {
    "ImageId": "EC2AmiID",
    "InstanceType": "EC2InstanceType",
    "KeyName": "EC2KeyPair",
    "SubnetId": "EC2VpcSubnet",
    "PrivateIpAddress": "EC2VpcIP",
}


_making_client = threading.Lock()  # a session is not thread-safe, though its clients are


@cache
def _session() -> Session:
    import boto3  # it is large, and a process that only checks submissions has no use for it

    return boto3.Session()


@lru_cache(maxsize=16)
def _client(url: str, key_id: str, secret: str) -> EC2Client:
    from botocore.config import Config  # as above

    # The library's own retries would hold up other users' jobs, and hide that a first try is in doubt
    config = Config(connect_timeout=5, read_timeout=30, retries={"total_max_attempts": 1})
    return _session().client(
        "ec2",
        endpoint_url=url,
        region_name=region_of(url),
        aws_access_key_id=key_id,
        aws_secret_access_key=secret,
        config=config,
    )


def region_of(url: str) -> str:
    """The last label of the host that reads as a region, as in vpce-1.ec2.eu-west-1.vpce.amazonaws.com."""
    labels = (urlsplit(url).hostname or "").split(".")
    return next((label for label in reversed(labels) if re.fullmatch(_REGION, label)), "us-east-1")


def _key_pair(owner_id: int, paths: list[str], files: Mapping[str, str]) -> tuple[str, str]:
    """The key id and the secret: from the job's key files, or with no paths from the user's account."""
    if not paths:
        saved = keys.saved(owner_id, keys.EC2)
        if not saved:
            raise BadInput(
                "This job has no EC2 keys. Save yours on the Account page, or give condor_submit the files "
                "that hold them as ec2_access_key_id and ec2_secret_access_key."
            )
        return saved["id"], saved["secret"]
    if len(paths) != 2 or not files.keys() >= set(paths):
        raise BadInput("The files with this job's EC2 keys were not read when it was submitted.")
    key_id, secret = (keys.checked_key(files[path], "A file with an EC2 key") for path in paths)
    return key_id, secret


class Ec2(Backend):
    consistent_after = CONSISTENT_AFTER

    @classmethod
    def check_address(cls, address: Sequence[str]) -> None:
        (url,) = address
        plain = _PLAIN_URL.fullmatch(url)
        if not plain:
            raise BadInput(
                "An EC2 endpoint is a plain address, such as https://ec2.us-east-1.amazonaws.com/."
            )
        host = plain[1].lower()
        port = plain[2] or ""
        if _AWS.fullmatch(host) and url.lower().startswith("https:") and port in ("", ":443"):
            return
        allowed = words(knobs().text("GRID_ALLOWED_HOSTS").lower())
        if host not in allowed and host + port not in allowed:
            raise NotAllowed(
                f"Grid jobs may not go to {host}{port}. AWS's own endpoints are allowed over https, and an "
                "admin can add others to GRID_ALLOWED_HOSTS."
            )

    @classmethod
    def check_credentials(
        cls, owner_id: int, address: Sequence[str], ad: Mapping[str, str], files: Mapping[str, str]
    ) -> None:
        _key_pair(owner_id, cls.key_files(ad), files)

    @classmethod
    def key_files(cls, ad: Mapping[str, str]) -> list[str]:
        paths = (classads.attribute(name, ad) for name in KEY_ATTRIBUTES)
        return [path for path in paths if isinstance(path, str)]

    def __init__(self, launch: Launch) -> None:
        paths = launch.key_files.splitlines()
        files = keys.of_cluster(launch.job_id // PROCS_PER_CLUSTER) if paths else {}
        self._keys = _key_pair(launch.owner_id, paths, files)
        self._url = launch.resource.split()[1]

    @contextmanager
    def _calling(self) -> Iterator[EC2Client]:
        """A client, whose errors become RemoteErrors that never repeat a key."""
        try:
            with _making_client:
                client = _client(self._url, *self._keys)
            yield client
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            fault = error.response.get("Error", {})
            message = f"{fault.get('Code', status)}: {fault.get('Message', '')}"
            for key in self._keys:  # some refusals repeat the key id
                message = message.replace(key, "(key)")
            raise _error_for(fault.get("Code", ""), status, message) from None
        except (exceptions.ParamValidationError, ValueError) as error:
            raise PermanentError(f"EC2 cannot be asked for this: {error}") from None
        except (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError):
            raise TransientError(f"Cannot connect to {self._url}.") from None
        except (ResponseParserError, KeyError):
            raise TransientError(f"What answers at {self._url} is not EC2.", in_doubt=True) from None
        except exceptions.BotoCoreError as error:
            raise TransientError(str(error), in_doubt=True) from None

    def launch(self, launch: Launch) -> str:
        parameters = _parameters(launch)
        with self._calling() as client:
            made = client.run_instances(MinCount=1, MaxCount=1, ClientToken=launch.token, **parameters)
            return made["Instances"][0]["InstanceId"]

    def _instances(self, name: str, values: list[str]) -> Iterator[InstanceTypeDef]:
        """Those that a filter matches. Asking by InstanceIds would fail for all if one were not known yet."""
        with self._calling() as client:
            for chunk in chunks(values, _MOST_FILTER_VALUES):
                pages = client.get_paginator("describe_instances").paginate(
                    Filters=[{"Name": name, "Values": chunk}], PaginationConfig={"PageSize": 1000}
                )
                for page in pages:
                    for reservation in page["Reservations"]:
                        yield from reservation["Instances"]

    def poll(self, launches: Sequence[Launch]) -> dict[str, RemoteStatus]:
        tokens_by_id = {launch.remote_id: launch.token for launch in launches if launch.remote_id}
        tokens_without_id = [launch.token for launch in launches if not launch.remote_id]
        by_id = self._instances("instance-id", list(tokens_by_id))
        found = {tokens_by_id.get(instance["InstanceId"]): instance for instance in by_id}
        for instance in self._instances(f"tag:{LAUNCH_TAG}", tokens_without_id):
            found[_token_of(instance)] = instance
        return {launch.token: _status_of(launch, found.get(launch.token)) for launch in launches}

    def cancel(self, launches: Sequence[Launch]) -> None:
        try:
            self._terminate(launches)
        except PermanentError:
            if len(launches) > 1:  # one protected instance fails the whole call
                for launch in launches:
                    with suppress(PermanentError):
                        self._terminate([launch])
            raise

    def _terminate(self, launches: Sequence[Launch]) -> None:
        with self._calling() as client:
            client.terminate_instances(InstanceIds=[launch.remote_id for launch in launches])

    def billed(self) -> dict[str, str]:
        return {
            instance["InstanceId"]: _token_of(instance)
            for instance in self._instances(f"tag:{POOL_TAG}", [identity.pool_id()])
            if instance["State"]["Name"] not in ("shutting-down", "terminated")
        }


def _token_of(instance: InstanceTypeDef) -> str:
    return next((tag["Value"] for tag in instance.get("Tags", []) if tag["Key"] == LAUNCH_TAG), "")


def _error_for(code: str, status: int, message: str) -> RemoteError:
    if code in _CAPACITY_CODES or code.startswith("Insufficient"):
        return OutOfCapacity(message)
    if status >= 500 or status == 429 or code in _TRANSIENT_CODES:
        return TransientError(message, in_doubt=status >= 500 and code not in _TRANSIENT_CODES)
    if status == 401 or code in _UNAUTHORIZED_CODES:
        return Unauthorized(message)
    if not code or code.isdigit():  # EC2 names its errors, so this came from something on the way
        return TransientError(message, in_doubt=True)
    return PermanentError(message)


def _status_of(launch: Launch, instance: InstanceTypeDef | None) -> RemoteStatus:
    """A status that never takes a launch backwards.

    An answer may be older than the one before it, and EC2 lists an ended instance for only an hour.
    """
    status = _instance_status(instance) if instance else _missing_status(launch)
    if launch.phase == Launch.Phase.EXITED:
        return replace(status, state=RemoteState.EXITED, gone=status.gone or not instance, exit_code=0)
    if launch.phase == Launch.Phase.RUNNING and status.state == RemoteState.WAITING:
        return RemoteStatus(RemoteState.RUNNING, status.remote_id)
    return status


def _missing_status(launch: Launch) -> RemoteStatus:
    if not launch.remote_id:  # to launch again is safe even so, since EC2 honours the client token
        return RemoteStatus(RemoteState.ABSENT, gone=time.time() - (launch.tried_at or 0) > CONSISTENT_AFTER)
    reason = f"EC2 has no instance {launch.remote_id}."
    if not launch.key_files and (keys.saved_at(launch.owner) or 0) > (launch.tried_at or 0):
        reason = (
            f"EC2 has no instance {launch.remote_id} for the keys that were saved after its launch. If they "
            "are another AWS account's, it may still be running: save the earlier keys again."
        )
    return RemoteStatus(RemoteState.MISSING, launch.remote_id, reason=reason)


def _instance_status(instance: InstanceTypeDef) -> RemoteStatus:
    name = instance["State"]["Name"]
    why = instance.get("StateReason", {})
    state = _STATES.get(name, RemoteState.ENDING)
    reported = {attribute: instance.get(field) for attribute, field in _REPORTED.items()}
    attributes = {attribute: quote(str(value)) for attribute, value in reported.items() if value}
    attributes["GridJobStatus"] = quote(name)
    if state == RemoteState.EXITED and why.get("Code"):
        attributes["EC2StatusReasonCode"] = quote(why["Code"])
        if why["Code"] not in _NORMAL_SHUTDOWNS:  # a stopped instance keeps its disks, and can be started
            state = RemoteState.FAILED if name == "terminated" else RemoteState.HELD
    return RemoteStatus(
        state,
        instance["InstanceId"],
        gone=name == "terminated",
        attributes=attributes,
        host=instance.get("PublicDnsName") or instance.get("PrivateIpAddress") or instance["InstanceId"],
        reason=why.get("Message") or why.get("Code", ""),
        exit_code=0,
    )


def _parameters(launch: Launch) -> dict[str, Any]:
    """The arguments of RunInstances, without those that the job leaves empty."""
    ad = JobAd(launch.job)

    def listed(name: str) -> list[str]:
        return words(ad.text(name) or "")

    given = {key: ad.text(name) for key, name in _PLAIN_PARAMETERS.items()}
    profile = {"Arn": ad.text("EC2IamProfileArn"), "Name": ad.text("EC2IamProfileName")}
    zone = ad.text("EC2AvailabilityZone")
    price = ad.text("EC2SpotPrice")
    tags = {name: ad.text(f"EC2Tag{name}") or "" for name in listed("EC2TagNames")}
    tags |= {POOL_TAG: identity.pool_id(), LAUNCH_TAG: launch.token, JOB_TAG: launch.job.label}
    devices = (pair.partition(":") for pair in listed("EC2BlockDeviceMapping"))
    parameters: dict[str, Any] = {
        "SecurityGroups": listed("EC2SecurityGroups"),
        "SecurityGroupIds": listed("EC2SecurityIDs"),
        "UserData": _user_data(launch, ad),
        "Placement": zone and {"AvailabilityZone": zone},
        "IamInstanceProfile": {key: value for key, value in profile.items() if value},
        "InstanceMarketOptions": price and {"MarketType": "spot", "SpotOptions": {"MaxPrice": price}},
        "BlockDeviceMappings": [{"VirtualName": name, "DeviceName": device} for name, _, device in devices],
        "TagSpecifications": [
            {
                "ResourceType": "instance",
                "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
            }
        ],
    }
    return {key: value for key, value in (given | parameters).items() if value}


def _user_data(launch: Launch, ad: JobAd) -> bytes:
    encoded = [ad.text("EC2UserDataBase64") or ""]
    if path := ad.text("EC2UserDataFile"):
        files = keys.of_cluster(launch.job.cluster_id)
        if path not in files:
            raise PermanentError(f"{path} was not read when the job was submitted.")
        encoded.append(files[path])
    try:
        return (ad.text("EC2UserData") or "").encode() + b"".join(map(base64.b64decode, encoded))
    except ValueError:
        raise PermanentError("Its user data is not valid base64.") from None
