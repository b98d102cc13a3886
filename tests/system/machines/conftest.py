import subprocess

import pytest

from tests.support.real_machine import RealMachine


@pytest.fixture
def machine(kernel, reachable_folder):
    """An agent with no server. A test that takes it runs on the host, and again in the guest."""
    with RealMachine(reachable_folder) as started:
        yield started


@pytest.fixture
def small_disk(reachable_folder):
    """Where a RealMachine in `reachable_folder` has its scratch space: a tmpfs, which bounds a filler."""
    folder = reachable_folder / "agent"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,nr_inodes=4000", "scratch", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
