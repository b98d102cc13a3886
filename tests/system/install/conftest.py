"""A folder for the machines of a network, and their clean-up."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest


@pytest.fixture
def top():
    """It is in /tmp, which the machines share. Each has a /var of its own."""
    if os.geteuid() != 0:
        pytest.skip("only root can make the namespaces")
    with tempfile.TemporaryDirectory(prefix="site-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def closing(top):
    with ExitStack() as stack:
        yield stack
    for log in sorted(top.glob("*.log")):  # shown if the test fails
        print(log.name, log.read_text()[-1500:], sep="\n")
