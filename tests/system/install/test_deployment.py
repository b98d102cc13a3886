"""The files of deploy/: linted, and run as a department would run them."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.pools import until
from benchmarks.pools.pool import clean_environment
from tests.support.commands import script
from tests.support.manual import blocks
from tests.support.paths import ROOT
from tests.system.install import deployment
from tests.system.install.deployment import DEPLOY
from tests.system.install.lab import Lab, without_pip
from tests.system.install.network import SERVER_NAME, URL, Network

pytestmark = pytest.mark.long

SECRETS = ("CARAWAY_PUBLIC_URL", "POSTGRES_PASSWORD", "REDIS_PASSWORD")
_MAKE_TOKEN = "print(Token.objects.issue(name='test', user=User.objects.get())[1])"

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make the namespaces")


def call(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def test_units_are_sound(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/caraway", sys.prefix))
    units = [tmp_path / name for name in ("caraway.target", "caraway-agent.service")]
    done = call("systemd-analyze", "verify", "--recursive-errors=one", *units)
    assert done.returncode == 0, done.stdout
    assert [line for line in done.stdout.splitlines() if "caraway" in line] == []


def test_dockerfile_is_sound():
    done = call(Path(sys.executable).with_name("hadolint"), DEPLOY / "Dockerfile")
    assert done.returncode == 0, done.stdout


def test_compose_file_is_sound_and_has_no_default_secret():
    file = DEPLOY / "compose.yaml"
    done = call(sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec", file)
    assert done.returncode == 0, done.stdout
    assert set(re.findall(r"\$\{(\w+)(..)", file.read_text())) == {(name, ":?") for name in SECRETS}


def test_compose_gives_every_server_process_the_settings_of_its_env_file():
    services = deployment.compose_services(dict.fromkeys(SECRETS, "unused"))
    assert [it.get("env_file") for it in services.values() if "build" in it] == [".env"] * 4


def test_allowed_hosts_add_to_loopback(tmp_path):
    settings = clean_environment() | {"CARAWAY_HOME": str(tmp_path), "CARAWAY_ALLOWED_HOSTS": "a.example"}
    code = "from console.settings import ALLOWED_HOSTS; print(*ALLOWED_HOSTS)"
    assert call(sys.executable, "-c", code, env=settings).stdout == "localhost 127.0.0.1 [::1] a.example\n"


def check_deploy(home, url):
    settings = clean_environment() | {"CARAWAY_HOME": str(home), "CARAWAY_PUBLIC_URL": url}
    return call(sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level=WARNING", env=settings)


def test_check_deploy_is_clean_and_each_pool_makes_its_own_secret(tmp_path):
    for name in "ab":
        done = check_deploy(tmp_path / name, "https://Caraway.example.org/")
        assert "no issues (2 silenced)" in done.stdout
    assert len({(tmp_path / name / "data/secret-key").read_text() for name in "ab"}) == 2


def test_a_public_address_must_be_https(tmp_path):
    assert "must be https://HOST" in check_deploy(tmp_path, "http://caraway.example.org").stdout


@pytest.fixture
def top(reachable_folder):
    return reachable_folder


@pytest.fixture
def closing(top):
    with ExitStack() as stack:
        yield stack
    for log in sorted(top.glob("*.log")):  # shown if the test fails
        print(log.name, log.read_text()[-1500:], sep="\n")


def client(lab, *command, **options):
    """Run a command as the admin on the laptop, which trusts the lab's authority through SSL_CERT_FILE."""
    settings = {"CARAWAY_URL": URL, "CARAWAY_TOKEN": lab.token, "SSL_CERT_FILE": "ca.crt"}
    return lab.laptop.run("caraway", *command, settings=settings, **options).stdout


def curl(lab, url, *flags):
    return lab.laptop.curl(url, "--cacert", "ca.crt", *flags)


@as_root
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
    assert [cookie["secure"] for cookie in page.context.cookies() if cookie["name"] == "sessionid"] == [True]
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
    assert "`caraway beat`" in doctor.stdout


def build_image(top):
    """The first stage of the Dockerfile, with a folder for its file system."""
    (source := top / "src").mkdir()
    stages = [index for index, (word, _) in enumerate(deployment.dockerfile()) if word == "FROM"]
    for word, rest in deployment.dockerfile()[: stages[1]]:
        if word == "COPY":
            *names, target = rest.split()
            subprocess.run(["cp", "-r", *names, source / target], cwd=ROOT, check=True)
        elif word == "RUN":
            path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
            command = rest.replace("/opt/caraway", str(top / "opt"))
            done = call("sh", "-c", command, cwd=source, env=clean_environment() | {"PATH": path})
            assert done.returncode == 0, done.stdout
    shutil.rmtree(source)
    return top / "opt"


def start_other_containers(server, services):
    """PostgreSQL, Redis and nginx from Debian's packages, with the names and settings that Compose gives."""
    server.shell(f"""
        echo 127.0.0.1 {" ".join(services)} >> /etc/hosts
        apt-get install postgresql
        runuser -u postgres -- psql --command "CREATE USER caraway PASSWORD 'unused'"
        runuser -u postgres -- createdb --owner caraway --encoding UTF8 --template template0 caraway
        deploy/private-ca {SERVER_NAME} /etc/caraway/tls
        cp /etc/caraway/tls/ca.crt .
    """)
    server.start("redis", services["redis"]["command"], {})
    for volume in services["nginx"]["volumes"]:
        source, target, _mode = volume.split(":")
        if source.endswith(".conf"):
            server.run("cp", DEPLOY / source, target)
    server.run("systemctl", "start", "nginx")


@as_root
def test_the_commands_of_the_dockerfile_and_the_compose_file_make_a_pool(top, closing):
    image = build_image(top)
    network = Network(top, closing)
    server = network.server
    server.run("ln", "--symbolic", image, "/opt/caraway")
    services = deployment.compose_services(dict.fromkeys(SECRETS, "unused") | {"CARAWAY_PUBLIC_URL": URL})
    entry, default_command, environment = deployment.image_settings()
    start_other_containers(server, services)

    def run_in_migrate(*command):
        return server.run(*entry, *command, settings=environment | services["migrate"]["environment"]).stdout

    run_in_migrate(*services["migrate"]["command"])
    for name in ("web", "worker", "beat"):
        command = services[name].get("command", default_command)
        server.start(name, [*entry, *command], environment | services[name]["environment"])
    probe = services["web"]["healthcheck"]["test"][1:]
    until(lambda: server.run(*probe, check=False).returncode == 0, 120)

    run_in_migrate("createsuperuser", "--no-input", "--username=ada", "--email=")
    token = run_in_migrate("shell", "-c", _MAKE_TOKEN).split()[-1]
    join_command = run_in_migrate("add-machine", "node1").splitlines()[1]
    machine = network.add("node1")
    settings = {"PATH": f"{image}/bin:{os.defpath}", "SSL_CERT_FILE": str(top / "ca.crt")}
    machine.start("agent", ["sh", "-c", join_command], settings)
    settings |= {"CARAWAY_URL": URL, "CARAWAY_TOKEN": token}
    assert machine.shell("caraway run /bin/echo hello", settings=settings) == "hello\n"
