"""Runs what deploy/ holds, with no systemd and no Docker, in network namespaces made for the purpose.

The commands, settings and nginx files are the shipped ones. Only their folders and host names are changed.
"""

import configparser
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from benchmarks.pools import until
from benchmarks.pools.pool import Pool, clean_environment
from benchmarks.pools.process import Process
from tests.support.paths import ROOT

DEPLOY = ROOT / "deploy"
HOST = "192.0.2.1"  # exists only inside the namespaces
URL = f"https://{HOST}"

_SERVERS = """
import contextlib, signal, sys
from console.home import Home
from console.launch.servers import start_servers
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with contextlib.ExitStack() as closing:
    start_servers(Home.from_environment(), closing)
    signal.pause()
"""


def unit(name):
    """The lines of a systemd unit, with its instance filled in: for each key, a list of values."""
    kind, _, instance = re.fullmatch(r"([^@]+)(@(\w+)\.service)?", name).groups()
    text = (DEPLOY / "systemd" / (f"{kind}@.service" if instance else name)).read_text()
    lines = {}
    for key, value in re.findall(r"^(\w+)=(.*)$", text.replace("%i", instance or ""), re.MULTILINE):
        lines.setdefault(key, []).append(value)
    return lines


def read_settings(path):
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str
    parser.read_string(f"[all]\n{path.read_text()}")
    return dict(parser["all"])


def dockerfile():
    """Each instruction, and the rest of its line."""
    return re.findall(
        r"^([A-Z]+) (.*)$", (DEPLOY / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE
    )


def compose_services(variables):
    text = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda it: variables[it[1]], (DEPLOY / "compose.yaml").read_text())
    return yaml.safe_load(text)["services"]


def image_settings():
    """The entry point, default command and environment that the Dockerfile gives."""
    said = dict(dockerfile())
    environment = dict(pair.split("=") for pair in said["ENV"].split())
    return json.loads(said["ENTRYPOINT"]), json.loads(said["CMD"]), environment


class Namespace:
    """A network that lasts as long as the process that holds it, and has no way out."""

    def __init__(self, closing):
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo made && exec cat"]
        holder = closing.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert holder.stdout.readline() == b"made\n"
        self.pid, self.enter = holder.pid, ["nsenter", f"--target={holder.pid}", "--net"]

    def ip(self, *commands):
        subprocess.run([*self.enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Site:
    """A server, and any number of machines on its network."""

    def __init__(self, top, installed, closing):
        self.top, self._closing, self._machines = top, closing, 0
        self._places = {
            "/opt/caraway": str(installed),
            "/etc/caraway": f"{top}/etc",
            "/var/lib/caraway": f"{top}/caraway",
            "caraway.example.org": HOST,
            "web:8000": "127.0.0.1:8000",
        }
        self.caraway = f"{installed}/bin/caraway"
        self.trusting = clean_environment() | {"SSL_CERT_FILE": f"{top}/etc/tls/ca.crt"}
        self.trusting = {name: it for name, it in self.trusting.items() if "proxy" not in name.lower()}
        self.processes = {}
        self.server = Namespace(closing)
        self.server.ip("link add hub type bridge", f"address add {HOST}/24 dev hub", "link set hub up")
        self.run(self.server, [DEPLOY / "private-ca", HOST, "/etc/caraway/tls"])
        self.start(
            "databases", self.server, [sys.executable, "-c", _SERVERS], {"CARAWAY_HOME": f"{top}/servers"}
        )
        until((top / "servers/data/stack.env").exists, 90)
        self.databases = read_settings(top / "servers/data/stack.env")

    def here(self, text):
        return re.sub("|".join(self._places), lambda it: self._places[it[0]], str(text))

    def new_machine(self):
        self._machines += 1
        machine, number = Namespace(self._closing), self._machines
        self.server.ip(
            f"link add port{number} type veth peer name eth0 netns {machine.pid}",
            f"link set port{number} master hub up",
        )
        machine.ip(f"address add 192.0.2.{number + 1}/24 dev eth0", "link set eth0 up")
        return machine

    def _environment(self, settings):
        return self.trusting | {name: self.here(value) for name, value in (settings or {}).items()}

    def run(self, where, command, settings=None, **options):
        shell = Pool("deployed", self.top / "home", self._environment(settings))
        return shell.run(*where.enter, *map(self.here, command), **options)

    def start(self, name, where, command, settings=None):
        words = [*where.enter, *map(self.here, command)]
        self.processes[name] = Process(words, self._environment(settings), self.top / f"{name}.log")
        self._closing.callback(self.processes[name].close)

    def unit_command(self, name):
        """Its ExecStart, and the contents of its EnvironmentFile."""
        lines = unit(name)
        settings = read_settings(Path(self.here(lines["EnvironmentFile"][0])))
        words = shlex.split(lines["ExecStart"][0])
        return [re.sub(r"\$\{(\w+)\}", lambda it: settings[it[1]], word) for word in words], settings

    def write_settings(self, name, settings):
        (self.top / "etc" / name).write_text("".join(f"{key}={it}\n" for key, it in settings.items()))

    def start_nginx(self, *files):
        folders = "".join(
            f"{kind}_temp_path {self.top}/{kind};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        sites = "".join(self.here(path.read_text()) for path in files)
        (self.top / "nginx.conf").write_text(
            f"daemon off; pid {self.top}/nginx.pid; events {{}} http {{ access_log off; {folders}\n{sites} }}"
        )
        self.start("nginx", self.server, ["/usr/sbin/nginx", "-e", "stderr", "-c", self.top / "nginx.conf"])

    def curl(self, where, url, *flags):
        """The body, or nothing unless the answer is a success."""
        command = ["curl", "--silent", "--fail", "--cacert", "/etc/caraway/tls/ca.crt", *flags, url]
        return self.run(where, command, check=False).stdout
