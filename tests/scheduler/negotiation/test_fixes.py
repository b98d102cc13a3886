"""The fix that is offered for a waiting job makes it run, whatever stood in its way."""

import pytest

from scheduler.execution import faults
from scheduler.models import Machine
from scheduler.negotiation import why
from scheduler.operations import drains
from scheduler.operations.fixes import apply_fix
from tests.support.fake_pool import SLEEPER
from tests.support.queue import running, submit

pytestmark = pytest.mark.django_db

RACKS = 'HasSolver = true\nRack = "north"\nSTARTD_ATTRS = HasSolver, Rack\n'
QUOTA = "GROUP_NAMES = ice\nGROUP_QUOTA_ice = 2\n"


def offered(grid, by=None):
    grid.negotiate()
    fix = why.explain(by or grid.owner, grid.job("1.0")).fix
    return fix and fix.label


def assert_fixes(grid, label):
    assert offered(grid) == label
    apply_fix(grid.owner, grid.job("1.0"), label)
    grid.negotiate()
    assert running() == ["1.0"]


@pytest.mark.parametrize(("knobs", "lines", "label"), [
    ("", "request_cpus = 9\nrequest_memory = 9GB", "Ask for 4 cores and 8 GB of memory"),
    ("", "request_cpus = 9\nrequirements = TARGET.Foo", "Ask for 4 cores, and drop TARGET.Foo"),
    (RACKS, "request_cpus=9\nrequirements = HasSolvr", "Change HasSolvr to HasSolver, and ask for 4 cores"),
    (RACKS, 'requirements = HasSolvr && Rack=="Nrth"', 'Change HasSolvr to HasSolver and "Nrth" to "north"'),
    ("START = TARGET.A && TARGET.B == 2", "request_cpus=9", "Ask for 4 cores, and set A to true and B to 2"),
    ("A_LIMIT = 2\nB_LIMIT = 1", "concurrency_limits = a:3, b:2", "Ask for 2 of a and 1 of b"),
    ("A_LIMIT = 2", "request_cpus = 9\nconcurrency_limits = a:3", "Ask for 4 cores and 2 of a"),
    (QUOTA, "request_cpus = 9\naccounting_group = ice", "Ask for 2 cores"),
])  # fmt: skip
def test_one_fix_takes_away_every_obstacle(grid, knobs, lines, label):
    grid.configure(knobs)
    grid.join()
    submit(grid, 1, lines)
    assert_fixes(grid, label)


@pytest.mark.parametrize(("knobs", "lines"), [
    ("", "request_gpus = 1"),
    ("", "request_dongles = 1"),
    ('START = Owner == "bob"', ""),
    ("A_LIMIT = 0", "concurrency_limits = a"),
])  # fmt: skip
def test_no_fix_is_offered_that_would_leave_an_obstacle(grid, knobs, lines):
    grid.configure(knobs)
    grid.join()
    submit(grid, 1, "request_cpus = 9", lines)
    assert offered(grid) is None


def test_gpus_are_not_taken_for_a_misspelling_of_cpus(grid):
    grid.join()
    submit(grid, 1, "requirements = TARGET.GPUs > 0")
    assert offered(grid) == "Drop TARGET.GPUs > 0"


def close(machine, how, operator):
    row = Machine.objects.filter(id=machine.id)
    if how == "lost":
        row.update(connection="", lost=True, lease_ends_at=None)
    elif how == "off":
        drains.turn_off(operator, machine.name)
    elif how == "draining":
        drains.drain(operator, machine.name)
    elif how == "set aside":
        faults.set_aside(row.get(), faults.Fault(reason="Its disk is full", self_checked=True), now=1)
    else:
        row.update(accounts={"own": "eve", "can_switch": False})


@pytest.mark.parametrize("how", ["lost", "off", "draining", "set aside", "another account's"])
@pytest.mark.parametrize("cpus", [16, 99])
def test_a_request_is_sized_for_a_machine_that_would_take_the_job(grid, operator, how, cpus):
    grid.join("small", cpus=2)
    grid.join("medium", cpus=4)
    close(grid.join("big", cpus=32).machine, how, operator)
    del grid.agents["big"]
    submit(grid, 1, f"request_cpus = {cpus}")
    assert_fixes(grid, "Ask for 4 cores")


def test_a_machine_that_is_off_and_gone_is_not_offered_to_be_turned_on(grid, operator):
    machine = grid.join().machine
    del grid.agents["node1"]
    close(machine, "off", operator)
    close(machine, "lost", operator)
    submit(grid, 1)
    assert offered(grid, operator) is None


@pytest.mark.parametrize("throttle", ["max_idle", "max_materialize"])
def test_a_fix_for_all_reaches_the_like_jobs_that_a_throttle_keeps_back(grid, throttle, monkeypatch):
    grid.join()
    grid.submit(f"{SLEEPER}{throttle} = 1\nrequest_cpus = $(Item)\nqueue Item in (9, 9, 1, 9, 7)")
    label = offered(grid)
    assert why.count_similar(grid.job("1.0")) == 3
    monkeypatch.setattr("scheduler.negotiation.why.similar.MOST_COUNTED", 3)
    assert why.count_similar(grid.job("1.0")) is None
    assert apply_fix(grid.owner, grid.job("1.0"), label, to_all=True) == 3
    assert [grid.value(f"1.{proc}", "RequestCpus") for proc in range(5)] == [4, 4, 1, 4, 7]
