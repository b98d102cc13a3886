"""The EC2 form, against moto's server on loopback."""

import base64

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from benchmarks.pools.cloud import KEY_ID, SECRET, running_cloud
from tests.browser.steps import SUBMISSION, click, confirm

pytestmark = pytest.mark.once("it is about the pages; tests/scheduler/remote repeats the queries")


@pytest.fixture(scope="module")
def cloud():
    with running_cloud() as started:
        yield started


@pytest.mark.config("NUM_CPUS = 1\nGRIDMANAGER_JOB_PROBE_INTERVAL = 1\nGRID_ALLOWED_HOSTS = 127.0.0.1")
def test_a_user_who_saves_keys_gets_the_tab_and_starts_and_ends_an_instance(cloud, page, accessible):
    tab = page.get_by_label("EC2", exact=True)
    page.goto("/submit/")
    expect(tab).to_have_count(0)
    page.get_by_role("link", name="save your AWS keys").click()
    page.get_by_label("Access key id").fill(KEY_ID)
    page.get_by_label("Secret access key").fill(SECRET)
    click(page, "Save keys")
    expect(page.get_by_role("button", name="Replace keys")).to_be_visible()

    page.goto("/submit/")
    page.get_by_label("Start time").fill("2099-01-31T08:00")
    tab.check()
    expect(page.get_by_label("Start time")).to_be_hidden()
    typed = {
        "Region or endpoint": cloud.url,
        "Name": "render",
        "Image": cloud.image,
        "Instance type": "t3.small",
        "User data": "#!/bin/sh\necho $(date)",
        "Tags": "Team",
    }
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    expect(page.locator("#field-fault")).to_contain_text("Name=value")
    page.get_by_label("Tags").fill("Team=light")
    page.reload()
    expect(page.locator("#preview")).to_contain_text(f"will run at ec2 {cloud.url}")
    accessible(page)
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#jobs .badge")).to_have_text("Running", timeout=90_000)

    ((name, instance),) = cloud.instances().items()
    tags = {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
    data = cloud.client.describe_instance_attribute(InstanceId=name, Attribute="userData")["UserData"]
    assert (instance["InstanceType"], tags["Name"], tags["Team"]) == ("t3.small", "render", "light")
    assert base64.b64decode(data["Value"]) == b"#!/bin/sh\necho $(date)\n"
    page.locator("#jobs tbody th a").click()
    expect(page.locator("#elsewhere")).to_contain_text(name)
    click(page.locator("#heading"), "Remove")
    confirm(page, "Remove")
    expect(page.locator("#state")).to_have_text("Removed")
    until(lambda: cloud.state(name) == "terminated", 90)
