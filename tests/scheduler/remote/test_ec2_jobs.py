"""EC2 jobs, with the manager in this process and moto's server on loopback."""

import base64

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError
from django.core import serializers
from django.urls import reverse

from benchmarks.pools.cloud import KEY_ID, MISSING_IMAGE, SECRET
from caraway.errors import BadInput, Conflict, NotAllowed
from caraway.language.submit import LocalSide, check_local_files, parse
from scheduler.accounts import keys
from scheduler.config import identity
from scheduler.models import Cluster, Event, Job, Keyring, Launch, State
from scheduler.negotiation import why
from scheduler.remote.backends import ec2 as backend
from scheduler.remote.backends import resources
from scheduler.remote.grid import manager, strays
from scheduler.submit import clusters
from tests.scheduler.remote.interception import answering, intercepted, refusing

KEY_FILES = ("ec2_access_key_id = id", "ec2_secret_access_key = secret")


def submit_locally(grid, folder, text, **files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    description = parse(text, local=LocalSide(str(folder), {}))
    check_local_files(description)
    return clusters.submit(grid.owner, description)


def test_every_command_reaches_the_instance(grid, ec2, poll_grid, tmp_path):
    subnet = ec2.client.describe_subnets()["Subnets"][0]
    group = ec2.client.create_security_group(GroupName="render", Description="x")["GroupId"]
    ec2.client.create_key_pair(KeyName="laptop")
    lines = f"""ec2_keypair = laptop
        ec2_security_ids = {group}
        ec2_vpc_subnet = {subnet["SubnetId"]}
        ec2_availability_zone = {subnet["AvailabilityZone"]}
        ec2_tag_names = CostCentre
        ec2_tag_costcentre = ocean $(Process)
        ec2_spot_price = 0.05
        ec2_user_data = first;
        ec2_user_data_file = data"""
    submit_locally(grid, tmp_path, ec2.description(lines), data=b"#!/bin/sh\n\xff")
    poll_grid(2)
    name = grid.value("1.0", "EC2InstanceName")
    vm = ec2.instances()[name]
    assert (vm["KeyName"], vm["SubnetId"], vm["InstanceLifecycle"]) == ("laptop", subnet["SubnetId"], "spot")
    assert vm["Placement"]["AvailabilityZone"] == subnet["AvailabilityZone"]
    assert [it["GroupId"] for it in vm["SecurityGroups"]] == [group]
    tags = {tag["Key"]: tag["Value"] for tag in vm["Tags"]}
    assert (tags["CostCentre"], tags["Name"], tags["caraway:job"]) == ("ocean 0", "just-a-label", "1.0")
    data = ec2.client.describe_instance_attribute(InstanceId=name, Attribute="userData")["UserData"]["Value"]
    assert base64.b64decode(data) == b"first;#!/bin/sh\n\xff"


def test_the_profile_and_the_recorded_client_token_are_sent(grid, ec2, poll_grid):
    grid.submit(ec2.description("ec2_iam_profile_name = reader"))
    sent = []

    def note(params, **_):
        sent.append((params["IamInstanceProfile"], params["ClientToken"] == Launch.objects.get().token))

    with intercepted(ec2, "provide-client-params.ec2.RunInstances", note):
        poll_grid()
    assert sent == [({"Name": "reader"}, True)]


def test_a_removed_job_stays_in_the_queue_until_ec2_confirms(grid, ec2, poll_grid, instance):
    grid.act("remove", "1.0")
    with refusing(ec2, "TerminateInstances", "Unavailable", 503):
        poll_grid(2)
    assert (grid.job("1.0").in_queue, ec2.state(instance)) == (True, "running")
    poll_grid(2)
    assert (grid.job("1.0").in_queue, ec2.state(instance)) == (False, "terminated")


def test_a_job_that_is_forced_out_still_loses_its_instance(grid, ec2, poll_grid, instance):
    grid.act("remove", "1.0")
    assert not grid.act("forget", "1.0").in_queue
    poll_grid(2)
    assert ec2.state(instance) == "terminated"


@pytest.mark.parametrize("actions", [["hold", "", "release"], ["hold", "release"], ["vacate"]])
def test_an_interrupted_job_gets_a_new_instance_once_the_old_is_gone(grid, ec2, poll_grid, instance, actions):
    for action in actions:
        grid.act(action, "1.0") if action else poll_grid(2)
    poll_grid(4)
    assert ec2.state(instance) == "terminated"
    assert (grid.job("1.0").state, grid.job("1.0").starts) == (State.RUNNING, 2)
    assert grid.value("1.0", "EC2InstanceName") != instance


def test_an_instance_that_stops_completes_its_job_and_is_terminated(grid, ec2, poll_grid, instance):
    ec2.client.stop_instances(InstanceIds=[instance])
    poll_grid(3)
    job = grid.job("1.0")
    assert (job.state, job.in_queue, ec2.state(instance)) == (State.COMPLETED, False, "terminated")


def test_an_instance_that_ec2_takes_back_holds_its_job(grid, ec2, poll_grid, instance):
    why = {"Code": "Server.SpotInstanceTermination", "Message": "Spot instance termination"}
    vm = {"InstanceId": instance, "State": {"Name": "terminated"}, "StateReason": why}
    with answering(ec2, "DescribeInstances", {"Reservations": [{"Instances": [vm]}]}):
        poll_grid()
    assert grid.job("1.0").hold_reason == "Spot instance termination"


def test_throttling_is_waited_out_with_one_call_for_all_and_ever_longer_pauses(grid, ec2, poll_grid, clock):
    grid.submit(f"{ec2.description()} 3")
    calls = []
    with (
        intercepted(ec2, "provide-client-params.ec2.RunInstances", lambda **_: calls.append(1)),
        refusing(ec2, "RunInstances", "RequestLimitExceeded", 503, "Request limit exceeded."),
    ):
        poll_grid(4)
        manager.poll()
    assert len(calls) == 4
    assert all(it.look_at - it.created_at >= 8 for it in Launch.objects.all())
    assert "Request limit exceeded." in why.explain(grid.owner, grid.job("1.2")).sentence
    poll_grid(2)
    assert grid.job("1.0").submission.running == 3


def test_a_job_for_which_ec2_has_no_room_does_not_hold_up_the_others(grid, ec2, poll_grid):
    def no_room(params, **_):
        if params["InstanceType"] == "p5.48xlarge":
            fault = {"Error": {"Code": "InsufficientInstanceCapacity"}}
            raise ClientError(fault | {"ResponseMetadata": {"HTTPStatusCode": 500}}, "RunInstances")

    grid.submit(ec2.description("ec2_instance_type = p5.48xlarge"))
    grid.submit(ec2.description())
    with intercepted(ec2, "provide-client-params.ec2.RunInstances", no_room):
        poll_grid(2)
    assert (grid.job("1.0").state, grid.job("2.0").state) == (State.IDLE, State.RUNNING)


def test_an_instance_that_new_keys_cannot_see_is_not_taken_to_have_completed(grid, ec2, poll_grid, instance):
    keys.save_ec2(grid.owner, KEY_ID, "of-another-account")
    events = backend._client(ec2.url, KEY_ID, "of-another-account").meta.events
    events.register("after-call.ec2.DescribeInstances", lambda parsed, **_: parsed["Reservations"].clear())
    poll_grid()
    poll_grid(seconds_later=400)
    assert f"{instance} for the keys that were saved after" in grid.job("1.0").hold_reason


def test_a_new_instance_may_be_unknown_for_a_while_but_not_for_ever(grid, ec2, poll_grid):
    grid.submit(ec2.description())
    poll_grid()
    with answering(ec2, "DescribeInstances", {"Reservations": []}):
        poll_grid()
        poll_grid(2, seconds_later=200)
        assert grid.job("1.0").state == State.IDLE
        poll_grid(seconds_later=200)
    assert grid.job("1.0").hold_reason.startswith("EC2 has no instance i-")


def test_every_page_of_a_listing_is_read(grid, ec2, poll_grid):
    grid.submit(f"{ec2.description()} 7")
    poll_grid()
    with intercepted(
        ec2, "before-parameter-build.ec2.DescribeInstances", lambda params, **_: params.update(MaxResults=5)
    ):
        poll_grid()
    assert grid.job("1.0").submission.running == 7


@pytest.mark.parametrize("removed", [False, True])
def test_an_instance_whose_launch_was_never_answered_is_found(grid, ec2, poll_grid, removed):
    def lose_the_answer(**_):
        raise ReadTimeoutError(endpoint_url=ec2.url)

    before = set(ec2.instances())
    grid.submit(ec2.description())
    with intercepted(ec2, "after-call.ec2.RunInstances", lose_the_answer):
        poll_grid()
    if removed:
        assert grid.act("remove", "1.0").in_queue
    poll_grid(3)
    (name,) = set(ec2.instances()) - before
    assert (ec2.state(name), grid.job("1.0").in_queue) == (
        ("terminated", False) if removed else ("running", True)
    )


def test_a_permanent_error_holds_the_job_until_it_is_fixed(grid, ec2, poll_grid):
    grid.submit(ec2.description(image=MISSING_IMAGE))
    poll_grid()
    assert MISSING_IMAGE in grid.job("1.0").hold_reason
    grid.act("release", "1.0", attributes={"EC2AmiID": f'"{ec2.image}"'})
    poll_grid(2)
    assert grid.job("1.0").state == State.RUNNING


def test_the_sweep_ends_this_pools_strays_and_no_other_instance(grid, ec2, instance):
    def start(mark):
        tags = [{"ResourceType": "instance", "Tags": [{"Key": backend.POOL_TAG, "Value": mark}]}]
        made = ec2.client.run_instances(ImageId=ec2.image, MinCount=1, MaxCount=1, TagSpecifications=tags)
        return made["Instances"][0]["InstanceId"]

    names = start(identity.pool_id()), start("another pool"), instance
    strays.sweep()
    assert [*map(ec2.state, names)] == ["terminated", "running", "running"]


def test_key_files_as_people_save_them_work_and_are_stored_only_encrypted(
    grid, ec2, poll_grid, tmp_path, caplog
):
    keys.forget_ec2(grid.owner)
    files = {"id": f"\ufeff{KEY_ID}\r\n\r\n".encode(), "secret": f" {SECRET}".encode()}
    submit_locally(grid, tmp_path, ec2.description(*KEY_FILES), **files)
    poll_grid(2)
    assert grid.job("1.0").state == State.RUNNING
    with refusing(ec2, "DescribeInstances", "AuthFailure", 401, f"{KEY_ID} is not valid"):
        poll_grid()
    assert grid.value("1.0", "GridResourceUnavailableReason") == "AuthFailure: (key) is not valid"
    rows = [row for model in (Cluster, Job, Event, Launch, Keyring) for row in model.objects.all()]
    stored = serializers.serialize("json", rows) + caplog.text
    assert KEY_ID not in stored and SECRET not in stored


def test_saved_keys_cannot_be_deleted_from_under_an_instance(grid, instance):
    with pytest.raises(Conflict, match="Remove their jobs first"):
        keys.forget_ec2(grid.owner)


def test_a_user_with_no_keys_never_gets_the_servers(grid, ec2, outsider):
    with pytest.raises(BadInput, match="no EC2 keys"):
        grid.submit(ec2.description(), by=outsider)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"ec2_access_key_id = {KEY_ID}", "works only with condor_submit"),
        ("ec2_access_key_id = FROM INSTANCE", "server's own AWS credentials"),
        ("ec2_spot_price = cheap", "price in dollars"),
        ("ec2_tag_names = Team", "no line ec2_tag_Team"),
        ("ec2_ami_id =", "needs an image"),
        ("grid_resource = batch slurm", "ec2 URL; condor SCHEDD COLLECTOR"),
        ("universe = vanilla", "needs universe = grid"),
        ("deferral_time = 5", "cannot be deferred"),
    ],
)
def test_a_faulty_description_is_refused_with_the_cause(grid, ec2, line, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        grid.submit(ec2.description(line))
    assert KEY_ID not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://ec2.eu-west-2.amazonaws.com/", True),
        ("https://EC2.us-gov-west-1.amazonaws.com", True),
        ("http://cloud.test:8773/services/Cloud", True),
        ("http://cloud.test:22/", False),
        ("http://ec2.eu-west-2.amazonaws.com/", False),
        ("https://ec2.eu-west-2.amazonaws.com.elsewhere.test/", False),
        ("https://ec2.eu-west-2.amazonaws.com@elsewhere.test/", False),
    ],
)
def test_which_endpoints_are_allowed(grid, url, allowed):
    """No call is made."""
    grid.configure("GRID_ALLOWED_HOSTS = Cloud.test:8773")
    ad = {"gridresource": f'"EC2 {url}"'}
    if allowed:
        assert resources.allowed_resource(ad) == f"ec2 {url}"
    else:
        with pytest.raises((NotAllowed, BadInput)):
            resources.allowed_resource(ad)


def test_an_endpoint_is_checked_at_submission_and_again_at_launch(grid, ec2, poll_grid):
    before = set(ec2.instances())
    grid.submit(ec2.description())
    grid.configure("GRID_ALLOWED_HOSTS = other.test")
    with pytest.raises(NotAllowed, match="GRID_ALLOWED_HOSTS"):
        grid.submit(ec2.description())
    poll_grid()
    assert "GRID_ALLOWED_HOSTS" in grid.job("1.0").hold_reason
    assert set(ec2.instances()) == before


def test_a_grid_job_gets_no_slot_and_without_any_the_manager_sleeps(
    grid, ec2, poll_grid, django_assert_num_queries
):
    poll_grid()
    with django_assert_num_queries(0):
        assert not manager.is_due()
    grid.join()
    grid.submit(ec2.description())
    grid.negotiate()
    assert (grid.job("1.0").state, grid.job("1.0").auto_cluster) == (State.IDLE, None)


def test_the_submit_form_starts_an_instance_that_the_jobs_page_shows(grid, ec2, poll_grid, client):
    keys.forget_ec2(grid.owner)
    client.force_login(grid.owner)
    saved = client.post("/account/ec2-keys/", {"key_id": KEY_ID, "secret": SECRET}).text
    assert "Replace keys" in saved and SECRET not in saved + client.get("/account/").text
    script = "#!/bin/sh\n  echo $(date) \\\n"
    fields = {"mode": "ec2", "ec2_region": ec2.url, "ec2_ami_id": ec2.image, "ec2_user_data": script}
    assert "Name=value" in client.post(reverse("submit-queue"), fields | {"ec2_tags": "loose"}).text
    assert client.post(reverse("submit-queue"), fields | {"ec2_tags": "Team = a$(b)"}).status_code == 200
    poll_grid(2)
    name = grid.value("1.0", "EC2InstanceName")
    vm, page = ec2.instances()[name], client.get("/jobs/1.0/").text
    assert name in page and vm["PublicDnsName"] in page
    assert {"Key": "Team", "Value": "a$(b)"} in vm["Tags"]
    data = ec2.client.describe_instance_attribute(InstanceId=name, Attribute="userData")["UserData"]["Value"]
    assert base64.b64decode(data).decode() == script


def test_a_file_for_many_instances_is_not_offered_as_one_for_a_single_job(grid, ec2, api, client):
    grid.submit(text := f"{ec2.description()} 3", source=text)
    assert "only its whole submission's file" in api.refused(400, "GET", "/jobs/1.1/description")
    client.force_login(grid.owner)
    assert "and the rest of its cluster" in client.get("/submit/?from=1.1").text
