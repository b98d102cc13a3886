"""`grid_resource = ec2 URL`: the job runs while its instance does."""

from __future__ import annotations

import base64
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from caraway.language.strings import words
from caraway.language.values import quote
from scheduler.accounts import keys
from scheduler.config import identity
from scheduler.db import chunks
from scheduler.jobs.ads import JobAd
from scheduler.models import Launch
from scheduler.models.jobs import PROCS_PER_CLUSTER
from scheduler.remote.backends import resources
from scheduler.remote.backends.base import (
    Backend,
    NoRoom,
    PermanentError,
    RemoteError,
    RemoteStatus,
    Seen,
    TransientError,
    Unauthorized,
)

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_ec2.type_defs import InstanceTypeDef

POOL_TAG, LAUNCH_TAG, JOB_TAG = "caraway:pool", "caraway:launch", "caraway:job"
CONSISTENT_AFTER = 300  # seconds for which EC2's answers may leave out an instance
_FILTER_VALUES = 190  # one call takes 200
_PASSING = frozenset(
    {"RequestLimitExceeded", "Throttling", "ThrottlingException", "EC2ThrottledException", "RequestExpired"}
    | {"RequestTimeout", "IncorrectInstanceState", "PendingVerification"}
    | {"InvalidInstanceID.NotFound"}
)
_NO_ROOM = frozenset(
    {"InstanceLimitExceeded", "VcpuLimitExceeded", "MaxSpotInstanceCountExceeded", "VolumeLimitExceeded"}
    | {"MaxIOPSLimitExceeded", "NetworkInterfaceLimitExceeded", "AddressLimitExceeded", "HostLimitExceeded"}
    | {"ResourceLimitExceeded", "ReservationCapacityExceeded", "UnfulfillableCapacity", "SpotMaxPriceTooLow"}
)
_KEYS_REFUSED = frozenset({"SignatureDoesNotMatch", "InvalidClientTokenId", "ExpiredToken", "Blocked"})
_STATES = {
    "pending": Seen.WAITING,
    "running": Seen.RUNNING,
    "stopped": Seen.EXITED,
    "terminated": Seen.EXITED,
}
_OWN_DOING = ("", "Client.UserInitiatedShutdown", "Client.InstanceInitiatedShutdown")
_SHOWN = {
    "EC2InstanceName": "InstanceId",
    "EC2RemoteVirtualMachineName": "PublicDnsName",
    "EC2PublicIpAddress": "PublicIpAddress",
    "EC2PrivateIpAddress": "PrivateIpAddress",
    "EC2SpotRequestID": "SpotInstanceRequestId",
}
_PLAIN_PARAMETERS = {
    "ImageId": "EC2AmiID",
    "InstanceType": "EC2InstanceType",
    "KeyName": "EC2KeyPair",
    "SubnetId": "EC2VpcSubnet",
    "PrivateIpAddress": "EC2VpcIP",
}


_making_client = threading.Lock()  # a session is not thread-safe, though its clients are


@cache
def _session() -> boto3.Session:
    return boto3.Session()


@lru_cache(maxsize=16)
def _client(url: str, key_id: str, secret: str) -> EC2Client:
    # The library's own retries would hold up other users' jobs, and hide that a first try is in doubt
    config = Config(connect_timeout=5, read_timeout=30, retries={"total_max_attempts": 1})
    return _session().client(
        "ec2",
        endpoint_url=url,
        region_name=resources.region_of(url),
        aws_access_key_id=key_id,
        aws_secret_access_key=secret,
        config=config,
    )


def pool_mark() -> str:
    """Tells this pool's instances from those of another that uses the same AWS account."""
    return identity.pool_id()


class Ec2(Backend):
    consistent_after = CONSISTENT_AFTER

    def __init__(self, launch: Launch) -> None:
        paths = launch.key_files.splitlines()
        files = keys.of_cluster(launch.job_id // PROCS_PER_CLUSTER) if paths else {}
        self._keys = resources.ec2_keys(launch.owner_id, paths, files)
        self._url = launch.resource.split()[1]

    @contextmanager
    def _calling(self) -> Iterator[EC2Client]:
        try:
            with _making_client:
                client = _client(self._url, *self._keys)
            yield client
        except exceptions.ClientError as error:
            status, fault = (
                error.response["ResponseMetadata"]["HTTPStatusCode"],
                error.response.get("Error", {}),
            )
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
        """By a filter: given as ids, one that is not known yet would fail the call for all."""
        with self._calling() as client:
            for chunk in chunks(values, _FILTER_VALUES):
                pages = client.get_paginator("describe_instances").paginate(
                    Filters=[{"Name": name, "Values": chunk}], PaginationConfig={"PageSize": 1000}
                )
                for page in pages:
                    for reservation in page["Reservations"]:
                        yield from reservation["Instances"]

    def look(self, launches: Sequence[Launch]) -> dict[str, RemoteStatus]:
        ids = {launch.remote_id: launch.token for launch in launches if launch.remote_id}
        unrecorded = [launch.token for launch in launches if not launch.remote_id]
        found = {ids.get(it["InstanceId"]): it for it in self._instances("instance-id", [*ids])}
        found |= {_token_of(it): it for it in self._instances(f"tag:{LAUNCH_TAG}", unrecorded)}
        return {launch.token: _status_of(launch, found.get(launch.token)) for launch in launches}

    def cancel(self, launches: Sequence[Launch]) -> None:
        try:
            with self._calling() as client:
                client.terminate_instances(InstanceIds=[launch.remote_id for launch in launches])
        except PermanentError:
            for launch in (
                launches if len(launches) > 1 else ()
            ):  # one protected instance fails the whole call
                try:
                    self.cancel([launch])
                except PermanentError:
                    continue
            raise

    def strays(self) -> dict[str, str]:
        marked = self._instances(f"tag:{POOL_TAG}", [pool_mark()])
        alive = (it for it in marked if it["State"]["Name"] not in ("shutting-down", "terminated"))
        return {it["InstanceId"]: _token_of(it) for it in alive}


def _token_of(instance: InstanceTypeDef) -> str:
    return next((tag["Value"] for tag in instance.get("Tags", []) if tag["Key"] == LAUNCH_TAG), "")


def _error_for(code: str, status: int, message: str) -> RemoteError:
    if code in _NO_ROOM or code.startswith("Insufficient"):
        return NoRoom(message)
    if status >= 500 or status == 429 or code in _PASSING:
        return TransientError(message, in_doubt=status >= 500 and code not in _PASSING)
    if status == 401 or code in _KEYS_REFUSED:
        return Unauthorized(message)
    if not code or code.isdigit():  # EC2 names its errors, so this came from something on the way
        return TransientError(message, in_doubt=True)
    return PermanentError(message)


def _status_of(launch: Launch, instance: InstanceTypeDef | None) -> RemoteStatus:
    """One answer may be older than the one before it, and EC2 lists an ended instance for about an hour."""
    seen = _status(instance) if instance else _missing(launch)
    if launch.phase == Launch.Phase.EXITED:
        return replace(seen, state=Seen.EXITED, gone=seen.gone or not instance, exit_code=0)
    if launch.phase == Launch.Phase.RUNNING and seen.state == Seen.WAITING:
        return RemoteStatus(Seen.RUNNING, seen.remote_id)
    return seen


def _missing(launch: Launch) -> RemoteStatus:
    if not launch.remote_id:  # to launch again is safe even so, since EC2 honours the client token
        return RemoteStatus(Seen.ABSENT, gone=time.time() - (launch.tried_at or 0) > CONSISTENT_AFTER)
    reason = f"EC2 has no instance {launch.remote_id}."
    if not launch.key_files and (keys.saved_at(launch.owner) or 0) > (launch.tried_at or 0):
        reason = (
            f"EC2 has no instance {launch.remote_id} for the keys that were saved after its launch. If they "
            "are another AWS account's, it may still be running: save the earlier keys again."
        )
    return RemoteStatus(Seen.MISSING, launch.remote_id, reason=reason)


def _status(instance: InstanceTypeDef) -> RemoteStatus:
    status, why = instance["State"]["Name"], instance.get("StateReason", {})
    state = _STATES.get(status, Seen.ENDING)
    attributes = {name: quote(str(value)) for name, key in _SHOWN.items() if (value := instance.get(key))}
    attributes["GridJobStatus"] = quote(status)
    if state == Seen.EXITED and why.get("Code"):
        attributes["EC2StatusReasonCode"] = quote(why["Code"])
        if why["Code"] not in _OWN_DOING:  # one that is only stopped keeps its disks, and can be started
            state = Seen.FAILED if status == "terminated" else Seen.HELD
    return RemoteStatus(
        state,
        instance["InstanceId"],
        gone=status == "terminated",
        attributes=attributes,
        host=instance.get("PublicDnsName") or instance.get("PrivateIpAddress") or instance["InstanceId"],
        reason=why.get("Message") or why.get("Code", ""),
        exit_code=0,
    )


def _parameters(launch: Launch) -> dict[str, Any]:
    ad = JobAd(launch.job)

    def listed(name: str) -> list[str]:
        return words(ad.text(name) or "")

    given = {key: ad.text(name) for key, name in _PLAIN_PARAMETERS.items()}
    profile = {"Arn": ad.text("EC2IamProfileArn"), "Name": ad.text("EC2IamProfileName")}
    zone, price = ad.text("EC2AvailabilityZone"), ad.text("EC2SpotPrice")
    tags = {name: ad.text(f"EC2Tag{name}") or "" for name in listed("EC2TagNames")}
    tags |= {POOL_TAG: pool_mark(), LAUNCH_TAG: launch.token, JOB_TAG: launch.job.label}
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
        if path not in (files := keys.of_cluster(launch.job.cluster_id)):
            raise PermanentError(f"{path} was not read when the job was submitted.")
        encoded.append(files[path])
    try:
        return (ad.text("EC2UserData") or "").encode() + b"".join(map(base64.b64decode, encoded))
    except ValueError:
        raise PermanentError("Its user data is not valid base64.") from None
