import pytest
from django.db.models import F

from benchmarks.pools.cloud import KEY_ID, SECRET, running_cloud
from scheduler.accounts import keys
from scheduler.models import Launch, State
from scheduler.remote.grid import manager


@pytest.fixture(scope="package")
def cloud():
    with running_cloud() as started:
        yield started


@pytest.fixture
def poll_grid(grid):
    """Has the grid manager poll, so many times, as if every pause had passed."""

    def poll(times=1, seconds_later=0):
        Launch.objects.update(**{name: F(name) - seconds_later for name in ("tried_at", "missing_since")})
        for _ in range(times):
            Launch.objects.update(look_at=0)
            manager.poll()

    return poll


@pytest.fixture
def ec2(grid, cloud):
    """The cloud, allowed by the admin, and with its keys saved in the owner's account."""
    grid.configure("GRID_ALLOWED_HOSTS = other.test, 127.0.0.1")
    keys.save_ec2(grid.owner, KEY_ID, SECRET)
    return cloud


@pytest.fixture
def instance(grid, ec2, poll_grid):
    """The id of the instance of the running job 1.0."""
    grid.submit(ec2.description())
    poll_grid(2)
    assert grid.job("1.0").state == State.RUNNING
    return grid.value("1.0", "EC2InstanceName")
