import pytest

from tests.support.real_machine import RealMachine


@pytest.fixture
def machine(kernel, reachable_folder):
    """An agent with no server. A test that takes it runs on the host, and again in the guest."""
    with RealMachine(reachable_folder) as started:
        yield started
