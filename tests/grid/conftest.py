import pytest
from django.db.models import F

from scheduler.grid import keys, manager
from scheduler.models import Launch
from tests.cloud import KEY_ID, SECRET, running_cloud


@pytest.fixture(scope="package")
def cloud():
    with running_cloud() as started:
        yield started


@pytest.fixture
def tend(grid):
    """Has the manager look, so many times, as if every pause had passed."""

    def look(times=1, seconds_later=0):
        Launch.objects.update(tried_at=F("tried_at") - seconds_later)
        for _ in range(times):
            Launch.objects.update(look_at=0)
            manager.look()

    return look


@pytest.fixture
def ec2(grid, cloud):
    """The cloud, allowed by the admin, and with its keys saved in the owner's account."""
    grid.configure("GRID_ALLOWED_HOSTS = other.test, 127.0.0.1")
    keys.save_ec2(grid.owner, KEY_ID, SECRET)
    return cloud
