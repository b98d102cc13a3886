"""The grid universe's ec2 type, against a stand-in for EC2 on loopback."""

import base64
import html

import pytest

from benchmarks.pools import until
from benchmarks.pools.cloud import MISSING_IMAGE, running_cloud
from tests.support.commands import COMPLETED, HELD, REMOVED, RUNNING, archived, events, reaches, read

pytestmark = pytest.mark.config(
    "NUM_CPUS = 1\nGRIDMANAGER_JOB_PROBE_INTERVAL = 1\nGRIDMANAGER_CONTACT_SCHEDD_DELAY = 1\n"
    "EC2_GAHP_LOG = /dev/null\nGRID_ALLOWED_HOSTS = 127.0.0.1"  # the last is Caraway's own
)
ending_only = pytest.mark.once("tests/scheduler/remote repeats how grid jobs end and are held")

EVERY_EVENT = [f"{number:03}" for number in range(50)]


@pytest.fixture(scope="module")
def cloud():
    with running_cloud() as started:
        yield started


def running_instance(pool, job):
    until(lambda: read(pool, job, "JobStatus", "GridJobStatus") == [RUNNING, "running"])
    return read(pool, job, "EC2InstanceName")[0]


def test_a_job_launches_one_instance_and_removing_the_job_terminates_it(pool, work, cloud):
    before = set(cloud.instances())
    job = cloud.submit(pool, work, "ec2_user_data = role=render")
    name = running_instance(pool, job)
    assert set(cloud.instances()) - before == {name}
    vm = cloud.instances()[name]
    assert (vm["State"]["Name"], vm["ImageId"], vm["InstanceType"]) == ("running", cloud.image, "t3.small")
    data = cloud.client.describe_instance_attribute(InstanceId=name, Attribute="userData")
    assert base64.b64decode(data["UserData"]["Value"]) == b"role=render"
    assert read(pool, job, "JobUniverse", "EC2RemoteVirtualMachineName") == ["9", vm["PublicDnsName"]]

    pool.run("condor_rm", job)
    assert archived(pool, job, "JobStatus") == [REMOVED]
    assert cloud.state(name) == "terminated"
    until(lambda: events(work, *EVERY_EVENT) == ["000", "027", "001", "009"])


@ending_only
def test_the_job_completes_when_its_instance_is_terminated(pool, work, cloud):
    job = cloud.submit(pool, work)
    name = running_instance(pool, job)
    cloud.client.terminate_instances(InstanceIds=[name])
    pool.run("condor_wait", "-wait", 40, "job.log", cwd=work)
    assert archived(pool, job, "JobStatus", "ExitCode", "EC2InstanceName") == [COMPLETED, "0", name]
    assert events(work, *EVERY_EVENT)[-1] == "005"


@ending_only
def test_a_missing_image_holds_the_job_and_the_reason_survives_periodic_remove(pool, work, cloud):
    before = set(cloud.instances())
    job = cloud.submit(pool, work, "periodic_remove = JobStatus == 5 && GiveUp =?= true", image=MISSING_IMAGE)
    reaches(pool, job, HELD)
    assert MISSING_IMAGE in read(pool, job, "HoldReason")[0]

    pool.run("condor_qedit", job, "GiveUp", "true")
    assert archived(pool, job, "JobStatus", "HoldReason") == [REMOVED, "undefined"]
    assert MISSING_IMAGE in archived(pool, job, "LastHoldReason")[0]
    assert set(cloud.instances()) == before


@ending_only
def test_a_spooled_job_is_removed_by_its_policy_for_ec2s_hold_and_not_for_the_spooling(
    pool, work, cloud, kind
):
    policy = (
        '(JobStatus == 5 && HoldReason =!= "Spooling input data files") || '
        "(JobStatus == 1 && (CurrentTime - QDate) > 3600 * 6)"
    )
    job = cloud.submit(pool, work, f"periodic_remove = {policy}", image=MISSING_IMAGE, flags=["-spool"])
    assert archived(pool, job, "JobStatus") == [REMOVED]
    if kind.startswith("caraway"):
        assert MISSING_IMAGE in archived(pool, job, "LastHoldReason")[0]
        page = html.unescape(pool.page(f"/jobs/{job}.0/"))
        removal, refusal, *earlier = page.partition('id="story"')[2].split("<li ")[1:]
        assert "Removed by policy" in removal and "JobStatus = 5" in removal
        assert MISSING_IMAGE in removal.partition('HoldReason = "')[2]
        assert "Held by" in refusal and MISSING_IMAGE in refusal
        assert any("Spooling input data files" in entry for entry in earlier)


def test_the_reason_survives_a_periodic_remove_that_fires_as_the_job_is_held(pool, work, cloud, kind):
    job = cloud.submit(pool, work, "periodic_remove = JobStatus == 5", image=MISSING_IMAGE)
    assert archived(pool, job, "JobStatus", "HoldReason") == [REMOVED, "undefined"]
    until(lambda: events(work, *EVERY_EVENT) == ["000", "012", "009"])
    assert MISSING_IMAGE in (work / "job.log").read_text()
    if kind.startswith("caraway"):  # HTCondor 25.14 still loses the reason here: LastHoldReason is undefined.
        assert MISSING_IMAGE in archived(pool, job, "LastHoldReason")[0]
