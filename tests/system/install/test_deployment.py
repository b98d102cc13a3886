"""The files of deploy/: linted, and run as a department would run them."""

import base64
import hashlib
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.pools import until
from benchmarks.pools.pool import clean_environment
from tests.browser.steps import HIDDEN_UNTIL_READY
from tests.support.commands import script
from tests.system.install import deployment
from tests.system.install.deployment import DEPLOY, ROOT, URL, Site

PASSWORD = "a password for this test"
SECRETS = ("CARAWAY_PUBLIC_URL", "POSTGRES_PASSWORD", "REDIS_PASSWORD")
_MAKE_TOKEN = "print(Token.objects.issue(name='test', user=User.objects.get())[1])"

pytestmark = pytest.mark.usefixtures("once")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make network namespaces")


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


def start_target(site):
    """What `systemctl start caraway.target` does."""
    wanted = " ".join(deployment.unit("caraway.target")["Wants"]).split()
    (first,) = {name for unit in wanted for name in deployment.unit(unit)["After"]}
    site.run(site.server, *site.unit_command(first))
    for name in wanted:
        site.start(name, site.server, *site.unit_command(name))
    for port in re.findall(r"@(\d{4})", " ".join(wanted)):
        until(lambda port=port: site.curl(site.server, f"http://127.0.0.1:{port}/readyz"), 120)
    return wanted


def manage(site, *arguments, **options):
    """Through the shipped script, less its change of account."""
    text = (DEPLOY / "caraway-manage").read_text().replace("runuser -u caraway -- ", "")
    return site.run(site.server, ["sh", "-c", text, "caraway-manage", *arguments], **options)


def open_browser(site, desk, closing):
    """It trusts this server's key and no other that is privately signed."""
    key = subprocess.check_output(["openssl", "pkey", "-in", site.top / "etc/tls/server.key", "-pubout"])
    pin = base64.b64encode(hashlib.sha256(base64.b64decode(b"".join(key.splitlines()[1:-1]))).digest())
    chromium = script(site.top / "chromium", f'exec {shlex.join(desk.enter)} chromium "$@"')
    flags = [f"--ignore-certificate-errors-spki-list={pin.decode()}", "--no-proxy-server"]
    browser = closing.enter_context(sync_playwright()).chromium.launch(executable_path=chromium, args=flags)
    closing.callback(browser.close)
    expect.set_options(timeout=60_000)
    page = browser.new_page(base_url=URL)
    page.add_init_script(HIDDEN_UNTIL_READY)
    return page


@as_root
def test_the_units_behind_nginx_serve_a_browser_commands_and_distant_agents(top, closing):
    site = Site(top, sys.prefix, closing)
    shipped = deployment.read_settings(DEPLOY / "caraway.env")
    site.write_settings("caraway.env", {name: site.here(it) for name, it in shipped.items()} | site.databases)
    units = start_target(site)
    site.start_nginx(DEPLOY / "nginx/upstream.conf", DEPLOY / "nginx/caraway.conf")
    admin = {"DJANGO_SUPERUSER_PASSWORD": PASSWORD}
    manage(site, "createsuperuser", "--no-input", "--username=ada", "--email=", settings=admin)
    token = manage(site, "shell", "-c", _MAKE_TOKEN).stdout.split()[-1]
    for name in ("node1", "node2"):
        secret = manage(site, "add-machine", name).stdout.split()[-1]
        site.write_settings("agent.env", {"CARAWAY_URL": URL, "CARAWAY_AGENT_TOKEN": secret})
        command, settings = site.unit_command("caraway-agent.service")
        command = [word.replace("caraway-agent", f"caraway-{name}") for word in command]  # they share a disk
        site.start(name, site.new_machine(), [*command, f"--first-uid={name[-1]}900000"], settings)
    desk = site.new_machine()

    def client(*command, **options):
        account = {"CARAWAY_URL": URL, "CARAWAY_TOKEN": token, "HOME": top}
        return site.run(desk, [site.caraway, *command], account, **options).stdout

    until(lambda: set(client("condor_status", "-af", "Machine").split()) == {"node1", "node2"}, 120)

    # The certificate is checked, and plain HTTP only leads to HTTPS
    stranger = {"CARAWAY_URL": URL, "CARAWAY_TOKEN": token, "SSL_CERT_FILE": os.devnull}
    assert "certificate" in site.run(desk, [site.caraway, "condor_q"], stranger, check=False).stderr
    assert f"Location: {URL}/jobs/" in site.curl(desk, f"{URL.replace('https', 'http')}/jobs/", "--head")

    # nginx refuses a form that is too large, and leaves the size of a call to Caraway
    huge = ["-H", f"Content-Length: {17 << 20}", "--data", "", "--write-out", "%{http_code}"]
    assert [site.curl(desk, URL + path, *huge) for path in ("/sign-in/", "/api/v1/uploads")] == ["413", "401"]

    # Files go through nginx to each machine, and back
    (top / "input").write_bytes(content := random.Random(1).randbytes(3 << 20))
    script(top / "copy.sh", "cp input copy$1; grep -o '192.0.2.[23]$' /proc/net/fib_trie | head -1")
    job = "executable = copy.sh\narguments = $(N)\ntransfer_input_files = input\noutput = out$(N)\n"
    client("condor_submit", "-", stdin=f'{job}requirements = Machine == "node$(N)"\nqueue N in 1, 2')
    until(lambda: client("condor_q", "1", "-af", "JobStatus").split() == ["4", "4"], 120)
    client("condor_transfer_data", "1")
    assert [(top / f"copy{n}").read_bytes() == content for n in "12"] == [True, True]
    assert [(top / f"out{n}").read_text() for n in "12"] == ["192.0.2.2\n", "192.0.2.3\n"]

    page = open_browser(site, desk, closing)
    page.goto("/submit/")
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.locator("[name=command]").fill("/bin/sleep 3600")
    page.locator("#queue").click()
    page.wait_for_url("**/submissions/*/")
    expect(page.locator("main .badge.running").first).to_be_visible()
    assert [cookie["secure"] for cookie in page.context.cookies() if cookie["name"] == "sessionid"] == [True]

    # An upgrade: every server process stops, and the job goes on
    until(lambda: client("condor_q", "2.0", "-af", "NumJobStarts") == "1\n")
    for name in units:
        site.processes[name].stop()
    start_target(site)

    def metrics(port):
        headers = ["-H", f"Authorization: Bearer {token}", "-H", "X-Forwarded-Proto: https"]
        text = site.curl(site.server, f"http://127.0.0.1:{port}/metrics", *headers)
        samples = (it for family in text_string_to_metric_families(text) for it in family.samples)
        return {(it.name, *it.labels.values()): it.value for it in samples}

    wanted = {("caraway_agents", "connected"): 2, ("caraway_job_wait_seconds_count",): 3}
    wanted |= {("caraway_processes", "web"): 2, ("caraway_processes", "negotiation"): 2}
    until(lambda: all(metrics(port).items() >= wanted.items() for port in (8001, 8002)), 120)
    assert client("condor_q", "2.0", "-af", "JobStatus", "NumJobStarts").split() == ["2", "1"]
    client("condor_hold", "2")
    expect(page.locator("main .badge.held").first).to_be_visible()

    assert "FAULT" not in manage(site, "doctor").stdout
    logged = [json.loads(line) for name in units for line in site.processes[name].output().splitlines()]
    assert {line["event"] for line in logged if line.get("job") == "2.0"} == {"matched", "started", "held"}

    page.goto("/status/")
    for name in ("caraway-beat.service", "caraway-worker@1.service", "caraway-worker@2.service"):
        site.processes[name].stop()
    expect(page.locator("#status")).to_contain_text(re.compile("No worker.*No beat", re.DOTALL))
    site.processes["nginx"].stop()
    said = manage(site, "doctor", check=False)
    assert said.returncode == 1 and "Start nginx" in said.stdout and "`caraway beat`" in said.stdout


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


@as_root
def test_the_commands_of_the_dockerfile_and_the_compose_file_make_a_pool(top, closing):
    site = Site(top, build_image(top), closing)
    services = deployment.compose_services(dict.fromkeys(SECRETS, "unused") | {"CARAWAY_PUBLIC_URL": URL})
    entry, default, environment = deployment.image_settings()

    def container(name, *command):
        service = services[name]
        words = [*entry, *(command or service.get("command", default))]
        return site.server, words, environment | service["environment"] | site.databases

    site.run(*container("migrate"))
    for name in ("web", "worker", "beat"):
        site.start(name, *container(name))
    mounted = [DEPLOY / volume.split(":")[0] for volume in services["nginx"]["volumes"]]
    site.start_nginx(*(path for path in mounted if path.suffix == ".conf"))
    probe = services["web"]["healthcheck"]["test"][1:]
    until(lambda: site.run(site.server, probe, check=False).returncode == 0, 120)

    site.run(*container("migrate", "createsuperuser", "--no-input", "--username=ada", "--email="))
    token = site.run(*container("migrate", "shell", "-c", _MAKE_TOKEN)).stdout.split()[-1]
    printed = site.run(*container("migrate", "add-machine", "node1")).stdout.splitlines()[1]
    setting, _, *words = shlex.split(printed)
    machine = site.new_machine()
    site.start("agent", machine, [site.caraway, *words, f"--home={top}/agent"], dict([setting.split("=", 1)]))
    account = {"CARAWAY_URL": URL, "CARAWAY_TOKEN": token}
    assert site.run(machine, [site.caraway, "run", "/bin/echo", "hello"], account).stdout == "hello\n"
