"""The files of deploy/: linted, and the containers' commands run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.pools import until
from benchmarks.pools.pool import clean_environment
from tests.support.paths import ROOT
from tests.system.install import deployment
from tests.system.install.deployment import DEPLOY
from tests.system.install.network import SERVER_NAME, URL, Network

pytestmark = pytest.mark.long

SECRETS = ("CARAWAY_PUBLIC_URL", "POSTGRES_PASSWORD", "REDIS_PASSWORD")
_MAKE_TOKEN = "print(Token.objects.issue(name='test', user=User.objects.get())[1])"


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
