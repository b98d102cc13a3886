"""`python -m benchmarks.scale` with two simulated agents. Its goals of time depend on the machine."""

import re
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.long


def test_a_small_pool_is_filled_and_requeues_nothing_at_a_restart():
    command = [sys.executable, "-m", "benchmarks.scale", "--scale", "0.002"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    figures = dict(re.findall(r"^(.+?)  +(.+)$", done.stdout, re.MULTILINE))
    assert figures.get("Goal: 64 jobs run while 2,000 wait") == "met", done.stdout + done.stderr
    running, queued = map(int, figures["Running, and queued"].replace(",", "").split(" and "))
    assert running in (63, 64)  # a core may be between two jobs
    assert 1980 <= queued <= 2006  # ten users submit 207 each
    assert figures["Restart: from its start till every agent is back"].endswith(", 0 jobs requeued")
    assert done.returncode == ("MISSED" in figures.values())
