"""Machines for the tests of deploy/, on a network that has no way out.

Each is a set of namespaces with its own host name, processes and copy-on-write system folders. So commands
that make accounts or write to /etc run as the manual gives them, and all that they did ends with the machine.
"""

import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.files import script
from benchmarks.pools.pool import Pool
from tests.support.paths import ROOT

SERVER_NAME = "caraway.example.org"
SERVER_ADDRESS = "192.0.2.1"  # exists only inside the namespaces
URL = f"https://{SERVER_NAME}"

_NAMESPACES = ["--net", "--mount", "--uts", "--ipc", "--pid"]
_SYSTEM_FOLDERS = ["/etc", "/opt", "/usr/local", "/var"]

# The machine's first process. It reaps orphans until its input is closed, and its end kills all the others.
_BOOT = f"""
name=$1 layers=$2
shift 2
mount -t tmpfs layers "$layers"
for folder in "$@"; do
    mkdir -p -m 755 "$layers/upper$folder" "$layers/work$folder"
    options="lowerdir=$folder,upperdir=$layers/upper$folder,workdir=$layers/work$folder"
    mount -t overlay -o "$options" layer "$folder"
done
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs shm /dev/shm
mkdir -m 1777 /run/lock
hostname "$name"

# It trusts no authority until it is told to
for folder in /etc/ssl/certs /etc/ca-certificates /usr/local/share/ca-certificates; do
    mount -t tmpfs -o mode=755 empty "$folder"
done
mount --bind /dev/null /etc/ca-certificates.conf

printf '127.0.0.1 localhost %s\\n{SERVER_ADDRESS} {SERVER_NAME}\\n' "$name" >"$layers/hosts"
mount --bind "$layers/hosts" /etc/hosts
ip link set lo up
echo ready
read -r _
"""

# The host has the packages. This does what installing them would: it makes a cluster, and starts the servers.
_APT_GET = """
set -e
for package in "$@"; do
    case $package in
    postgresql)
        mount -t tmpfs -o uid=postgres,mode=755 data /var/lib/postgresql
        mount -t tmpfs -o mode=755 settings /etc/postgresql
        pg_createcluster "$(ls /usr/lib/postgresql | tail -1)" main --start ;;
    redis-server | nginx) "/etc/init.d/$package" start ;;
    esac
done
"""


def _closed_folders():
    """Those on the way to Caraway's code that other accounts may not enter. A layer over each opens it."""
    needed = [Path(path).resolve() for path in (ROOT, sys.prefix, sys.base_prefix)]
    folders = {folder for path in needed for folder in (path, *path.parents)}
    return sorted(folder for folder in folders if not folder.stat().st_mode & 0o001)


class Machine:
    def __init__(self, name, top, closing):
        self._top = top
        layers = top / f"{name}-layers"
        layers.mkdir()
        boot = ["bash", "-ec", _BOOT, "boot", name, layers, *_SYSTEM_FOLDERS, *_closed_folders()]
        holder = closing.enter_context(
            subprocess.Popen(
                ["unshare", *_NAMESPACES, "--fork", "--mount-proc", *boot],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        assert holder.stdout.readline() == b"ready\n"
        self.pid = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())
        self._enter = ["nsenter", f"--target={self.pid}", *_NAMESPACES]

    def run(self, *command, settings=None, **options):
        """As root, in a folder that stands for a clone of Caraway."""
        path = f"{self._top}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
        environment = {"PATH": path, "HOME": str(self._top), "UNIT_LOGS": str(self._top)}
        shell = Pool("deployed", self._top / "home", environment | (settings or {}))
        return shell.run(*self._enter, "env", f"--chdir={self._top}", *command, **options)

    def shell(self, commands, **options):
        return self.run("bash", "-ec", commands, **options).stdout

    def start(self, name, command, settings):
        """It runs until the machine ends."""
        log = self._top / f"{name}.log"
        self.shell(f"{shlex.join(map(str, command))} >{log} 2>&1 </dev/null &", settings=settings)

    def curl(self, url, *flags):
        """The body, or nothing unless the answer is a success."""
        return self.run("curl", "--silent", "--fail", *flags, url, check=False).stdout

    def ip(self, *commands):
        self.run("ip", "-batch", "-", stdin="\n".join(commands))


class Network:
    """A server named `head`, and any number of other machines. They share the folder `top`."""

    def __init__(self, top, closing):
        self._top = top
        self._closing = closing
        self._machines = 1
        (top / "deploy").symlink_to(ROOT / "deploy")
        (top / "bin").mkdir()
        script(top / "bin/apt-get", _APT_GET)
        systemctl = Path(__file__).with_name("systemctl.py")
        script(top / "bin/systemctl", f'exec {sys.executable} -P {systemctl} "$@"')
        self.server = Machine("head", top, closing)
        self.server.ip(
            "link add hub type bridge", f"address add {SERVER_ADDRESS}/24 dev hub", "link set hub up"
        )

    def add(self, name):
        machine = Machine(name, self._top, self._closing)
        self._machines += 1
        port = f"port{self._machines}"
        cable = f"ip link add {port} netns {self.server.pid} type veth peer name eth0 netns {machine.pid}"
        subprocess.run(cable.split(), check=True)
        self.server.ip(f"link set {port} master hub up")
        machine.ip(f"address add 192.0.2.{self._machines}/24 dev eth0", "link set eth0 up")
        return machine
