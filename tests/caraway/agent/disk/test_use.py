"""Which runs may be blamed for a disk that is short."""

import pytest

from caraway.agent.disk.room import Room
from caraway.agent.disk.tally import Tally
from caraway.agent.disk.use import DiskUse


@pytest.mark.parametrize(("taken_mb", "is_over"), [(2, False), (20, True)])
def test_a_run_that_is_barely_over_is_not_blamed_for_a_small_full_disk(taken_mb, is_over):
    use = DiskUse(given_kb=1024, tally=Tally(kb=taken_mb << 10))
    assert use.is_over(Room(size_kb=30 << 10, free_kb=0)) is is_over
