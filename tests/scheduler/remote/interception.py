"""Ways to come between the EC2 back end and the server."""

from contextlib import contextmanager

from botocore.awsrequest import AWSResponse

from benchmarks.pools.cloud import KEY_ID, SECRET
from scheduler.remote.backends import ec2 as backend


@contextmanager
def intercepted(cloud, event, handler):
    events = backend._client(cloud.url, KEY_ID, SECRET).meta.events
    events.register(event, handler)
    try:
        yield
    finally:
        events.unregister(event, handler)


def answering(cloud, call, parsed, status=200):
    answer = AWSResponse("", status, {}, None), parsed | {"ResponseMetadata": {"HTTPStatusCode": status}}
    return intercepted(cloud, f"before-call.ec2.{call}", lambda **_: answer)


def refusing(cloud, call, code, status, message="No."):
    return answering(cloud, call, {"Error": {"Code": code, "Message": message}}, status)


def listing(cloud, name, state, code=""):
    """EC2 lists this one instance, in that state and for that reason."""
    vm = {"InstanceId": name, "State": {"Name": state}, "StateReason": {"Code": code, "Message": code}}
    return answering(cloud, "DescribeInstances", {"Reservations": [{"Instances": [vm]}]})
