"""The agent's unit under a real systemd, with a stand-in for the server. Only the guest can have one."""

import getpass
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from caraway import protocol
from caraway.agent.supervisor.cgroups.discovery import UNIFIED, own_folders
from tests.support.paths import ROOT

pytestmark = pytest.mark.once("it uses no database")

UNIT = "caraway-agent.service"
SECONDS = 180
# It sees only the test's units
BOOT = """
mount -t tmpfs tmpfs /run && umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
exec env -i container=test SYSTEMD_UNIT_PATH="$0" SYSTEMD_GENERATOR_PATH="$0/none" \
    /lib/systemd/systemd --unit=basic.target --log-target=null --show-status=no
"""


def until(check):
    deadline = time.monotonic() + SECONDS
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def delegated_cgroup():
    """An empty cgroup beneath the test's, with all its controllers."""
    own = Path(own_folders()[UNIFIED])
    for name in ("test", "systemd"):
        (own / name).mkdir()
    (own / "test/cgroup.procs").write_text("0")
    (own / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    return own / "systemd"


class Site:
    def __init__(self, folder, closing):
        self.messages = queue.Queue()
        server = closing.enter_context(serve(self._answer, "127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._write_units(folder, f"http://127.0.0.1:{server.socket.getsockname()[1]}")
        enter = ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec unshare --cgroup "$@"', delegated_cgroup()]
        namespaces = ["unshare", "--pid", "--mount-proc", "--fork", "--kill-child"]
        boot = closing.enter_context(subprocess.Popen([*namespaces, *enter, "sh", "-c", BOOT, folder]))
        closing.callback(boot.kill)
        closing.callback(lambda: print((folder / "log").read_text()))
        (self.systemd,) = until(psutil.Process(boot.pid).children)
        until(lambda: self.systemctl("is-active", "basic.target", check=False) == "active")

    def _write_units(self, folder, url):
        unit = (ROOT / "deploy/systemd" / UNIT).read_text()
        places = {"/opt/caraway": sys.prefix, "/var/lib": folder, "/etc/caraway": folder}
        for usual, here in places.items():
            unit = unit.replace(usual, str(here))
        unit = unit.replace("--url", "--allow-root --url").replace("RestartSec=5", "RestartSec=0")
        (folder / UNIT).write_text(f"{unit}\n[Service]\nStandardOutput=append:{folder}/log\n")
        (folder / "agent.env").write_text(f"CARAWAY_URL={url}\nCARAWAY_AGENT_TOKEN=any\n")
        (folder / "log").touch()
        for target in ("sysinit", "basic", "shutdown"):
            (folder / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")

    def _answer(self, connection):
        self.connection = connection
        welcome = protocol.Welcome(name="a", lease_seconds=900, heartbeat_seconds=300, given_up=[], pool="p")
        with suppress(ConnectionClosed):
            for message in map(protocol.decode_from_agent, connection):
                if isinstance(message, protocol.Hello):
                    connection.send(protocol.encode(welcome))
                elif isinstance(message, protocol.Reports):
                    connection.send(protocol.encode(protocol.Recorded()))
                for each in getattr(message, "items", [message]):
                    self.messages.put(each)

    def next(self, kind):
        while not isinstance(message := self.messages.get(timeout=SECONDS), kind):
            pass
        return message

    def systemctl(self, *arguments, check=True):
        command = ["nsenter", f"--target={self.systemd.pid}", "--mount", "--pid", "systemctl", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()


@pytest.mark.parametrize("kernel", ["guest"])
def test_a_job_outlives_a_reload_and_a_killed_agent_and_is_ended_by_a_stop(kernel, reachable_folder):
    with ExitStack() as closing:
        site = Site(reachable_folder, closing)
        site.systemctl("start", UNIT)
        site.next(protocol.Hello)
        spec = protocol.RunSpec(
            id=7, job="1.0", account=getpass.getuser(), executable="/bin/sleep", arguments=["900"]
        )
        site.connection.send(protocol.encode(protocol.Orders(start=[spec])))
        site.next(protocol.Started)
        (job,) = [each for each in site.systemd.children(recursive=True) if each.name() == "sleep"]
        cgroup = Path(f"/proc/{job.pid}/cgroup").read_text().strip().removeprefix("0::")
        assert {"cpu.weight", "memory.max", "pids.max"} <= set(os.listdir(f"/sys/fs/cgroup{cgroup}"))

        for action in (["reload"], ["kill", "--signal=KILL"]):
            site.systemctl(*action, UNIT)
            assert (site.next(protocol.Hello).runs, job.is_running()) == ([7], True)

        site.systemctl("stop", UNIT)
        assert (site.next(protocol.Ended).signal, job.is_running()) == (15, False)
        until(lambda: "caraway" not in site.systemctl("list-units", "--type=scope"))
