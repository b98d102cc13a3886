"""The Unix account of the supervisor, and of whoever runs a command."""

import os
import subprocess
import sys

import pytest

from caraway.agent import accounts

SPAWNING = """
import os
from caraway.agent.supervisor.spawning import spawn

descriptors = [os.open("/", os.O_RDONLY), 0, 1, 2]
for account in (None, (60600, 60600, [60601]), None):
    os.waitpid(spawn(["/usr/bin/id"], {}, account, descriptors), 0)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")
def test_a_job_keeps_no_group_of_the_job_that_came_before():
    printed = subprocess.check_output([sys.executable, "-c", SPAWNING], text=True, stdin=subprocess.DEVNULL)
    before, other, after = printed.splitlines()
    assert "60601" in other
    assert after == before


def test_an_account_with_no_name_goes_by_its_number(monkeypatch):
    monkeypatch.setattr(accounts.os, "geteuid", lambda: 60600)
    assert accounts.own_name() == "60600"
