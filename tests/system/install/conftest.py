"""A folder for the machines of a network, and their clean-up."""

import os
from contextlib import ExitStack

import pytest


@pytest.fixture
def top(reachable_folder):
    if os.geteuid() != 0:
        pytest.skip("only root can make the namespaces")
    return reachable_folder


@pytest.fixture
def closing(top):
    with ExitStack() as stack:
        yield stack
    for log in sorted(top.glob("*.log")):  # shown if the test fails
        print(log.name, log.read_text()[-1500:], sep="\n")
