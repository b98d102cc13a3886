"""Drain, off and on."""

import pytest

from caraway.errors import Conflict, NotAllowed, NotFound
from scheduler.models import Machine, Run
from scheduler.operations import drains
from tests.support.queue import running, submit

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("pace", "retirement", "order"),
    [
        ("peaceful", 0, "run"),
        ("graceful", 3600, "run"),
        ("graceful", 600, "stop"),
        ("quick", 3600, "stop"),
        ("fast", 3600, "kill"),
    ],
)
@pytest.mark.parametrize("close", [drains.drain, drains.turn_off])
def test_the_pace_decides_what_becomes_of_a_running_job(grid, operator, close, pace, retirement, order):
    grid.configure(f"MAXJOBRETIREMENTTIME = {retirement}")
    grid.join()
    submit(grid, 1)
    grid.negotiate()
    close(operator, "node1", pace, "new disks")
    submit(grid, 1)
    grid.negotiate()
    assert Run.objects.get().order == order
    if order != "run":
        assert grid.job("1.0").events.get(kind="evicted").reason.endswith(" node1: new disks")
    drains.turn_on(operator, "slot1@node1")
    grid.negotiate()
    assert running() == ["1.0", "2.0"]


def test_a_job_may_ask_for_less_retirement_than_the_machine_offers(grid, operator):
    grid.configure("MAXJOBRETIREMENTTIME = 3600")
    grid.join()
    submit(grid, 1, "max_job_retirement_time = 0")
    submit(grid, 1)
    grid.negotiate()
    drains.drain(operator, "node1")
    grid.negotiate()
    assert running() == ["2.0"]


def test_a_draining_machine_hands_no_slot_on_and_can_resume_once_empty(grid, operator):
    grid.join(cpus=2)
    submit(grid, 4)
    grid.negotiate()
    drains.drain(operator, "node1", "peaceful", resume=True)
    grid.finish("1.0")
    grid.negotiate()
    assert running() == ["1.1"]
    grid.finish("1.1")
    grid.negotiate()
    assert running() == ["1.2", "1.3"]
    assert Machine.objects.get().mode == "on"


def test_a_plain_user_an_unknown_machine_and_draining_one_that_is_off_are_refused(grid, operator):
    grid.join()
    with pytest.raises(NotAllowed):
        drains.drain(grid.owner, "node1")
    with pytest.raises(NotFound):
        drains.turn_off(operator, "node2")
    drains.turn_off(operator, "node1")
    for refused in (drains.drain, drains.cancel_drain):
        with pytest.raises(Conflict):
            refused(operator, "node1")
    assert Machine.objects.get().mode == "off"
