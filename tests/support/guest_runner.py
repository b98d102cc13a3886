"""Inside the guest of guest_kernel.py: runs each test that the host names, and answers with its reports.

Imports are slow here, so tests/conftest.py is left out, and with it Django and the pools.
"""

import ast
import itertools
import os
import tty
from pathlib import Path

import pytest

from tests.support import guest_kernel

CGROUPS = Path("/sys/fs/cgroup")
OPTIONS = (
    *("-q", "--confcutdir=tests/system", "--disable-plugin-autoload"),
    # As plugins, since pytest offers a conftest's fixtures only to the first collection of a session
    *("--noconftest", "-p", "tests.system.conftest", "-p", "tests.system.machines.conftest"),
    *("-p", "no:cacheprovider", "-p", "tests.support.markers"),
    *("-o", "addopts=--import-mode=importlib"),
)


class Runner:
    kernel = staticmethod(guest_kernel.kernel)

    def __init__(self):
        line = os.open("/dev/tty1", os.O_RDWR | os.O_NOCTTY)
        tty.setraw(line)
        self.requests = os.fdopen(line)
        self.answers = os.fdopen(os.dup(line), "w")
        self.items = {}
        self.reports = []
        self.serials = itertools.count(1)

    def answer(self, value):
        print(ascii(value), file=self.answers, flush=True)

    def pytest_collection(self):
        return True  # a file is collected when its first test is asked for

    def pytest_runtestloop(self, session):
        config = session.config
        self.answer(True)
        for request in self.requests:
            item = self.find(session, ast.literal_eval(request))
            self.reports = []
            self.enter_new_cgroup()
            config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            serialise = config.hook.pytest_report_to_serializable
            self.answer([serialise(config=config, report=each) for each in self.reports])
        return True

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def find(self, session, test_id):
        if test_id not in self.items:
            file, _, _ = test_id.partition("::")
            self.items |= {item.nodeid: item for item in session.perform_collect([file])}
        return self.items[test_id]

    def enter_new_cgroup(self):
        """Start each test as systemd starts a service with Delegate=yes: alone in a cgroup of its own."""
        cgroup = CGROUPS / f"test-{next(self.serials)}"
        cgroup.mkdir()
        (cgroup / "cgroup.procs").write_text("0")


if __name__ == "__main__":
    (CGROUPS / "cgroup.subtree_control").write_text("+cpu +io +memory +pids")
    pytest.main(list(OPTIONS), plugins=[Runner()])
