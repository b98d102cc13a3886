"""Pages asked for in this process, on the make-believe pool of tests/support/fake_pool.py."""

import pytest
from django.test import Client

from tests.support.fake_pool import SLEEPER


@pytest.fixture
def client_of(db):
    def signed_in(user):
        client = Client()
        client.force_login(user)
        return client

    return signed_in


@pytest.fixture
def ada(client_of, owner):
    return client_of(owner)


@pytest.fixture
def busy(grid):
    """Ada's "mixed": 1.0 completed, 1.1 failed, 1.2 held, 1.3 removed, 1.4-1.7 running, the rest idle."""
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}+Size = 10 - $(Process)\nqueue 10", name="mixed")
    grid.negotiate()
    grid.finish("1.0")
    grid.finish("1.1", exit_code=3)
    grid.act("hold", "1.2", reason="the disk is full")
    grid.act("remove", "1.3")
    grid.negotiate()
    return grid
