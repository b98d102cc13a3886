"""docs/guides/lab.md, followed as a department would follow it."""

import json
import random
import re
from collections import Counter

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.pools import until
from tests.support.commands import script
from tests.support.manual import blocks
from tests.system.install.jupyter import check_a_notebook_is_run_saved_and_kept
from tests.system.install.lab import Lab, without_pip
from tests.system.install.network import SERVER_NAME, URL

pytestmark = pytest.mark.long


def client(lab, *command, **options):
    """Run a command as the admin on the laptop, which trusts the lab's authority through SSL_CERT_FILE."""
    settings = {"CARAWAY_URL": URL, "CARAWAY_TOKEN": lab.token, "SSL_CERT_FILE": "ca.crt"}
    return lab.laptop.run("caraway", *command, settings=settings, **options).stdout


def curl(lab, url, *flags):
    return lab.laptop.curl(url, "--cacert", "ca.crt", *flags)


def test_the_guide_makes_a_lab_that_serves_people_and_survives_an_upgrade(top, closing):
    """One test, since the lab is slow to set up."""
    lab = Lab(top, closing)
    check_people_and_machines(lab)
    lab.run_first_job()
    check_nginx(lab)
    check_files_reach_machines(lab, top)
    check_a_browser_runs_a_job(lab)
    assert "Jobs: 4." in lab.back_up()
    check_the_job_outlasts_an_upgrade(lab, top)
    check_a_notebook_is_run_saved_and_kept(lab)
    check_stopped_processes_are_reported(lab)


def check_people_and_machines(lab):
    names = ["head", "node1", "node2", "node3", "node4"]
    until(lambda: client(lab, "condor_status", "-af", "Machine").split() == names, 120)
    users = json.loads(curl(lab, f"{URL}/api/v1/users", "-H", f"Authorization: Bearer {lab.token}"))["users"]
    assert Counter(user["role"] for user in users) == {"admin": 1, "operator": 1, "user": 8}


def check_nginx(lab):
    # The certificate is checked, and plain HTTP only leads to HTTPS
    stranger = {"CARAWAY_URL": URL, "CARAWAY_TOKEN": lab.token}
    assert "certificate" in lab.laptop.run("caraway", "condor_q", settings=stranger, check=False).stderr
    assert f"Location: {URL}/jobs/" in curl(lab, f"http://{SERVER_NAME}/jobs/", "--head")

    # nginx refuses a form that is too large, and leaves the size of a call to Caraway
    huge = ["-H", f"Content-Length: {17 << 20}", "--data", "", "--write-out", "%{http_code}"]
    assert [curl(lab, URL + path, *huge) for path in ("/sign-in/", "/api/v1/uploads")] == ["413", "401"]


def check_files_reach_machines(lab, top):
    content = random.Random(1).randbytes(3 << 20)
    (top / "input").write_bytes(content)
    script(top / "copy.sh", "cp input copy$1; uname -n")
    job = "executable = copy.sh\narguments = $(N)\ntransfer_input_files = input\noutput = out$(N)\n"
    client(lab, "condor_submit", "-", stdin=f'{job}requirements = Machine == "node$(N)"\nqueue N in 1, 2')
    until(lambda: client(lab, "condor_q", "2", "-af", "JobStatus").split() == ["4", "4"], 120)
    client(lab, "condor_transfer_data", "2")
    assert [(top / f"copy{n}").read_bytes() == content for n in "12"] == [True, True]
    assert [(top / f"out{n}").read_text() for n in "12"] == ["node1\n", "node2\n"]


def check_a_browser_runs_a_job(lab):
    page = lab.page
    page.goto("/submit/")
    page.locator("[name=command]").fill("/bin/sleep 3600")
    page.locator("#queue").click()
    page.wait_for_url("**/submissions/*/")
    expect(page.locator("main .badge.running").first).to_be_visible()
    secure = {cookie["name"] for cookie in page.context.cookies() if cookie["secure"] and cookie["httpOnly"]}
    assert secure == {"__Host-Http-sessionid", "__Host-Http-csrftoken"}
    until(lambda: client(lab, "condor_q", "3.0", "-af", "NumJobStarts") == "1\n")


def metrics(lab, port):
    headers = ["-H", f"Authorization: Bearer {lab.token}", "-H", "X-Forwarded-Proto: https"]
    text = lab.head.curl(f"http://127.0.0.1:{port}/metrics", *headers)
    samples = (it for family in text_string_to_metric_families(text) for it in family.samples)
    return {(it.name, *it.labels.values()): it.value for it in samples}


def check_the_job_outlasts_an_upgrade(lab, top):
    (upgrade,) = [text for text in blocks("docs/reference/deployment.md", "sh") if "systemctl stop" in text]
    lab.head.shell(without_pip(upgrade))
    wanted = {
        ("caraway_agents", "connected"): 5,
        ("caraway_job_wait_seconds_count",): 4,
        ("caraway_processes", "web"): 2,
        ("caraway_processes", "negotiation"): 2,
    }
    until(lambda: all(metrics(lab, port).items() >= wanted.items() for port in (8001, 8002)), 120)
    assert client(lab, "condor_q", "3.0", "-af", "JobStatus", "NumJobStarts").split() == ["2", "1"]
    client(lab, "condor_hold", "3")
    expect(lab.page.locator("main .badge.held").first).to_be_visible()
    doctor = lab.doctor()
    assert doctor.returncode == 0, doctor.stdout
    assert "ok       Apps' address" in doctor.stdout

    logs = top.glob("head-caraway-w*.log")  # of the web processes and the workers
    logged = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    assert {line["event"] for line in logged if line.get("job") == "3.0"} == {"matched", "started", "held"}


def check_stopped_processes_are_reported(lab):
    lab.page.goto("/status/")
    lab.head.shell("systemctl stop caraway-beat caraway-worker@1 caraway-worker@2")
    expect(lab.page.locator("#status")).to_contain_text(re.compile("No worker.*No beat", re.DOTALL))
    lab.head.shell("systemctl stop nginx")
    doctor = lab.doctor()
    assert doctor.returncode == 1
    assert "Start nginx" in doctor.stdout
    assert f"No app can be opened, since {URL}:8443 does not answer" in doctor.stdout
    assert "`caraway beat`" in doctor.stdout
