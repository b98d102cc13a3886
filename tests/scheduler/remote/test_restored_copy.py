"""A restored copy beside the live pool, whose instances it can see."""

import pytest

from scheduler import background, standby, tasks
from scheduler.config import identity
from scheduler.models import AttachedPool, Launch, PoolState
from scheduler.remote.attached import calls, mirror
from scheduler.remote.backends import ec2 as backend


@pytest.fixture(autouse=True)
def on_this_thread(monkeypatch):
    monkeypatch.setattr(background, "on_thread", background.inline)


def start_instance(ec2, pool):
    tags = [{"ResourceType": "instance", "Tags": [{"Key": backend.POOL_TAG, "Value": pool}]}]
    made = ec2.client.run_instances(ImageId=ec2.image, MinCount=1, MaxCount=1, TagSpecifications=tags)
    return made["Instances"][0]["InstanceId"]


def run_grid_tasks():
    Launch.objects.update(look_at=0)
    tasks.tend_grid()
    tasks.sweep_grid()


def test_a_copy_leaves_instances_alone_until_an_admin_takes_over(grid, ec2, instance):
    later = start_instance(ec2, identity.pool_id())
    standby.begin("A copy from")
    grid.act("remove", "1.0")
    grid.submit(ec2.description())
    run_grid_tasks()
    assert ([*map(ec2.state, (instance, later))], Launch.objects.count()) == (["running"] * 2, 1)

    standby.end("root", release=False)
    run_grid_tasks()
    assert ([*map(ec2.state, (instance, later))], Launch.objects.count()) == (["terminated"] * 2, 2)


def test_a_pool_leaves_the_instances_of_another_that_has_its_secret_key(grid, ec2, instance):
    theirs = start_instance(ec2, identity.pool_id())
    PoolState.objects.update(identity="another")
    run_grid_tasks()
    assert ec2.state(theirs) == "running"


def test_a_copy_asks_nothing_of_an_attached_pool(grid, monkeypatch):
    polls = []
    monkeypatch.setattr(mirror, "poll", lambda: polls.append("poll"))
    standby.begin("A copy from")
    tasks.mirror_pools()
    with pytest.raises(StopIteration, match="caraway take-over"):
        next(calls.test_connection(AttachedPool()))
    standby.end("root", release=False)
    tasks.mirror_pools()
    assert polls == ["poll"]
