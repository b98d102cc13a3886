import pytest

from caraway.errors import BadInput
from scheduler.execution.slot_layout import SlotConfig, apply_layout
from scheduler.models import Slot, State
from tests.support.fake_pool import SLEEPER


def slots():
    return list(Slot.objects.filter(retired=False).order_by("id").values_list("partitionable", "cpus"))


def test_laying_a_machine_out_again_changes_nothing(grid, django_assert_num_queries):
    grid.configure("use FEATURE : StaticSlots")
    node = grid.join(cpus=3).machine
    with django_assert_num_queries(5):  # all of them read
        apply_layout(node)
    assert slots() == [(False, 1)] * 3


def test_a_new_layout_waits_for_the_jobs_of_the_old(grid):
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}request_cpus = 3\nqueue")
    grid.negotiate()
    grid.configure("use FEATURE : StaticSlots")
    grid.submit(f"{SLEEPER}queue 4")
    grid.negotiate()
    assert slots() == [(False, 1)] * 4
    assert (grid.job("1.0").state, grid.job("2.0").state) == (State.RUNNING, State.IDLE)
    grid.finish("1.0")
    grid.negotiate()
    assert grid.job("2.3").state == State.RUNNING


def test_tags_are_read_in_order_of_name_after_the_pools_settings(grid):
    grid.join("a")
    grid.join("b")
    grid.configure(
        "NUM_CPUS = 2\nTAG_SETTINGS_z = NUM_CPUS = $(NUM_CPUS) * 3\n"
        "TAG_SETTINGS_y = NUM_CPUS = 5\nTAG_MACHINES_y = b\nTAG_MACHINES_z = a, b"
    )
    assert dict(Slot.objects.values_list("machine__name", "cpus")) == {"a": 6, "b": 15}


def test_a_change_that_does_not_fit_a_present_machine_is_refused(grid):
    grid.join(cpus=4)
    with pytest.raises(BadInput, match="does not fit the machine node1"):
        grid.configure("SLOT_TYPE_1 = cpus=8")
    assert slots() == [(True, 4)]


def test_a_machine_that_joins_too_small_has_no_slots_and_says_why(grid):
    grid.configure("SLOT_TYPE_1 = cpus=8")
    node = grid.join(cpus=4).machine
    assert slots() == []
    assert SlotConfig.load().error_for(node) == "The slots need 8 of Cpus, and the machine offers 4."


def test_a_backslash_in_a_knobs_string_is_a_backslash(grid):
    grid.configure(r'START = regexp("^a\.b$", TARGET.Site)')
    grid.join()
    grid.submit(f'{SLEEPER}+Site = "a$(mark)b"\nqueue mark in (x, .)')
    grid.negotiate()
    assert (grid.job("1.0").state, grid.job("1.1").state) == (State.IDLE, State.RUNNING)
