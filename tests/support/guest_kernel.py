"""Running tests a second time under a kernel that has cgroups v2 in full, whichever version the host has.

A test that uses the `kernel` fixture runs as `[host]` and as `[guest]`. The guest is user-mode Linux, which
sees the host's files, read-only, and has no network but its own loopback. It boots at a worker's first such
test. guest_runner.py runs each test there with its fixtures, and the reports are shown as this session's.
"""

import ast
import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.paths import ROOT

MEMORY_MB = 2048
DISK_BYTES = 4 << 30  # sparse
LONGEST_TEST_SECONDS = 900
COVERED = ("/tmp", "/var/tmp", "/run")

# Temporary folders are on a disk, since files in a tmpfs would count as a job's memory
_INIT = """#!/bin/sh
set -e
export PATH={path} HOME=/tmp LANG=C.UTF-8
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mkdir /dev/shm /dev/pts /dev/disk
mount -t tmpfs tmpfs /dev/shm
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
mount -t ext4 /dev/ubda /dev/disk
mkdir -m 1777 /dev/disk/tmp /dev/disk/var-tmp
mount --bind /dev/disk/tmp /tmp
mount --bind /dev/disk/var-tmp /var/tmp
mount -t tmpfs -o mode=755 tmpfs /run
for folder in {hidden}; do
    mkdir -p "$folder"
    mount -t hostfs -o "ro,$folder" hostfs "$folder"
done
busybox insmod /usr/lib/uml/modules/*/kernel/drivers/block/loop.ko
busybox insmod /usr/lib/uml/modules/*/kernel/fs/overlayfs/overlay.ko
ip link set lo up
cd {root}
{python} -m tests.support.guest_runner || true
busybox poweroff -f
"""


@pytest.fixture(params=["host", "guest"])
def kernel(request):
    """Where the test is running. For the guest alone: `@pytest.mark.parametrize("kernel", ["guest"])`."""
    return request.param


class GuestKernel:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="guest-")
        folder = Path(self._folder.name)
        self._console = folder / "console"
        self._link, far_end = socket.socketpair()
        self._link.settimeout(LONGEST_TEST_SECONDS)
        self._answers = self._link.makefile()
        command = [
            "linux.uml",
            f"mem={MEMORY_MB}M",
            *("root=/dev/root", "rootfstype=hostfs", "rootflags=/", "ro", "quiet"),
            f"init={_write_init(folder)}",
            f"ubda={_make_disk(folder)}",
            f"uml_dir={folder}",
            *("con=null", "ssl=null", "con0=null,fd:1", f"con1=fd:{far_end.fileno()}"),
        ]
        with far_end, self._console.open("w") as console:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[far_end.fileno()],
                start_new_session=True,  # it signals its whole process group as it halts
            )
        self._is_up = False

    def run(self, test_id):
        """The test's reports, serialised. Raises OSError if the guest has died or hangs."""
        if not self._is_up:
            self._is_up = self._read()
        self._link.sendall(f"{test_id!a}\n".encode())
        return self._read()

    def _read(self):
        if line := self._answers.readline():
            return ast.literal_eval(line)
        raise ConnectionResetError("The guest kernel has halted")

    def console_text(self):
        return self._console.read_text(errors="replace")[-8000:]

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
        self._process.wait()
        self._answers.close()
        self._link.close()
        self._folder.cleanup()


def _write_init(folder):
    needed = sorted({ROOT, Path(sys.prefix), Path(sys.base_prefix)})
    hidden = [str(each) for each in needed if any(map(each.is_relative_to, COVERED))]
    script = _INIT.format(
        path=shlex.quote(f"{os.environ['PATH']}:/usr/sbin:/sbin"),
        hidden=shlex.join(hidden),
        root=shlex.quote(str(ROOT)),
        python=shlex.quote(sys.executable),
    )
    init = folder / "init"
    init.write_text(script)
    init.chmod(0o755)
    return init


def _make_disk(folder):
    disk = folder / "disk"
    with disk.open("w") as file:
        file.truncate(DISK_BYTES)
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-O", "^has_journal", disk], check=True)
    return disk


_GUEST = pytest.StashKey[GuestKernel]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """Run a `[guest]` test in the guest. None of its fixtures is set up here."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if parameters.get("kernel") != "guest":
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = _run_in_guest(item)
    # The test before this one left up the fixtures of its file, which the next test may not be in
    item.session._setupstate.teardown_exact(nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def _run_in_guest(item):
    config = item.config
    if _GUEST not in config.stash:
        config.stash[_GUEST] = GuestKernel()
    guest = config.stash[_GUEST]
    try:
        answer = guest.run(item.nodeid)
    except OSError as error:
        reason = f"{error}. The end of its console:\n{guest.console_text()}"
        _halt_guest(config)
        return [pytest.TestReport(item.nodeid, item.location, {}, "failed", reason, "call")]
    return [config.hook.pytest_report_from_serializable(config=config, data=each) for each in answer]


def _halt_guest(config):
    if _GUEST in config.stash:
        config.stash[_GUEST].close()
        del config.stash[_GUEST]


def pytest_sessionfinish(session):
    _halt_guest(session.config)
