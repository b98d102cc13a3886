"""An EC2 that fails, refuses or forgets costs no job its state, and no instance its life."""

import pytest

from benchmarks.pools.cloud import KEY_ID, SECRET
from scheduler.accounts import keys
from scheduler.models import Keyring, State
from scheduler.negotiation import why
from scheduler.remote.backends.ec2 import region_of
from scheduler.remote.grid import strays
from tests.scheduler.remote.interception import answering, intercepted, listing, refusing


@pytest.mark.parametrize(
    ("code", "status"), [("AuthFailure", 401), ("UnauthorizedOperation", 403), ("404", 404), ("Blocked", 400)]
)
def test_a_job_that_cannot_be_seen_keeps_its_state_and_says_why(
    grid, ec2, poll_grid, instance, api, client, code, status
):
    client.force_login(grid.owner)
    grid.submit(ec2.description())
    with refusing(ec2, "DescribeInstances", code, status):
        poll_grid(3, seconds_later=4000)
        strays.sweep()
    shown = api.ok("GET", "/jobs/1.0")
    assert (shown["state"], shown["attributes"]["GridResourceUnavailableReason"]) == (
        "running",
        f"{code}: No.",
    )
    assert all(f"{code}: No." in client.get(page).text for page in ("/jobs/1.0/", "/"))
    assert "A grid resource gives no news of 2 jobs." in client.get("/status/").text
    assert f"{code}: No." in why.explain(grid.owner, grid.job("2.0")).sentence
    poll_grid(2)
    assert "GridResourceUnavailableTime" not in api.ok("GET", "/jobs/1.0")["attributes"]
    assert (grid.job("1.0").holds, grid.job("1.0").starts, ec2.state(instance)) == (0, 1, "running")
    assert grid.job("2.0").state == State.RUNNING


def test_keys_that_cannot_be_decrypted_end_no_instance(grid, ec2, poll_grid, instance):
    Keyring.objects.update(sealed="of another secret key")
    poll_grid()
    assert "secret key has changed" in grid.value("1.0", "GridResourceUnavailableReason")
    keys.save_ec2(grid.owner, KEY_ID, SECRET)
    poll_grid(2)
    assert (grid.job("1.0").state, ec2.state(instance)) == (State.RUNNING, "running")


@pytest.mark.parametrize(
    "code",
    [
        "InstanceLimitExceeded",
        "VcpuLimitExceeded",
        "MaxSpotInstanceCountExceeded",
        "VolumeLimitExceeded",
        "InsufficientFreeAddressesInSubnet",
        "SpotMaxPriceTooLow",
    ],
)
def test_a_job_waits_for_a_quota(grid, ec2, poll_grid, code):
    grid.submit(ec2.description())
    with refusing(ec2, "RunInstances", code, 400):
        poll_grid(2)
    assert code in why.explain(grid.owner, grid.job("1.0")).sentence
    poll_grid(2)
    assert (grid.job("1.0").state, grid.job("1.0").holds) == (State.RUNNING, 0)


def test_a_refusal_to_launch_holds_a_job_only_if_its_keys_have_never_worked(grid, ec2, poll_grid):
    def refused_launch():
        grid.submit(ec2.description())
        with refusing(ec2, "RunInstances", "AuthFailure", 401):
            poll_grid()

    refused_launch()
    assert grid.job("1.0").hold_reason == "AuthFailure: No."
    grid.act("release", "1.0")
    poll_grid(2)
    refused_launch()
    assert grid.job("2.0").state == State.IDLE


def test_an_instance_that_is_left_out_of_an_answer_has_not_ended(grid, ec2, poll_grid, instance):
    poll_grid(seconds_later=4000)
    with answering(ec2, "DescribeInstances", {"Reservations": []}):
        poll_grid(2)
    assert f"EC2 has no instance {instance}" in grid.value("1.0", "GridResourceUnavailableReason")
    poll_grid()
    strays.sweep()
    assert (grid.job("1.0").state, grid.job("1.0").holds, ec2.state(instance)) == (
        State.RUNNING,
        0,
        "running",
    )


def test_an_instance_that_stays_missing_holds_its_job_until_it_is_found(grid, ec2, poll_grid, instance):
    with answering(ec2, "DescribeInstances", {"Reservations": []}):
        poll_grid()
        poll_grid(2, seconds_later=400)
    assert (grid.job("1.0").exit_code, grid.job("1.0").hold_reason[-24:]) == (
        None,
        "How it ended is unknown.",
    )
    strays.sweep()
    poll_grid()
    assert (grid.job("1.0").state, grid.job("1.0").starts, ec2.state(instance)) == (
        State.RUNNING,
        1,
        "running",
    )


def test_a_stale_answer_does_not_evict_a_job(grid, ec2, poll_grid, instance):
    with listing(ec2, instance, "pending"):
        poll_grid()
    assert grid.job("1.0").state == State.RUNNING


@pytest.mark.parametrize("actions", [["vacate"], ["hold", "release"]])
def test_an_instance_that_had_ended_when_it_was_interrupted_is_not_launched_again(
    grid, ec2, poll_grid, instance, actions
):
    with listing(ec2, instance, "terminated", "Client.InstanceInitiatedShutdown"):
        for action in actions:
            grid.act(action, "1.0")
            poll_grid()
    job = grid.job("1.0")
    assert (job.state, job.exit_code, job.starts, job.launches.count()) == (State.COMPLETED, 0, 1, 1)


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("ec2.eu-west-2.amazonaws.com", "eu-west-2"),
        ("ec2.amazonaws.com", "us-east-1"),
        ("vpce-0a1b-c2d3.ec2.eu-west-1.vpce.amazonaws.com", "eu-west-1"),
        ("vpce-0a1b-c2d3-ap-south-1a.ec2.ap-south-1.vpce.amazonaws.com", "ap-south-1"),
        ("ec2.eusc-de-east-1.amazonaws.eu", "eusc-de-east-1"),
        ("ec2.us-isob-east-1.sc2s.sgov.gov", "us-isob-east-1"),
        ("eu-west-1.ec2.amazonaws.com", "eu-west-1"),
        ("EC2.CN-NORTH-1.api.amazonwebservices.com.cn.", "cn-north-1"),
        ("cloud.test:8773", "us-east-1"),
    ],
)
def test_requests_are_signed_for_the_region_that_the_endpoint_names(host, region):
    """No call is made."""
    assert region_of(f"https://{host}/") == region


def test_what_is_not_ec2s_answer_is_named_so(grid, ec2, poll_grid, instance):
    with intercepted(ec2, "after-call.ec2.DescribeInstances", lambda parsed, **_: parsed.pop("Reservations")):
        poll_grid()
    assert grid.value("1.0", "GridResourceUnavailableReason") == f"What answers at {ec2.url} is not EC2."
