"""Making a restored copy the pool."""

import pytest

from caraway.errors import Conflict, NotAllowed
from scheduler import standby
from scheduler.operations.takeover import take_over


@pytest.fixture
def copy(grid):
    """A copy whose one job was waiting, and so is held."""
    grid.submit()
    standby.begin("A copy from")


def test_only_an_admin_takes_over(copy, operator):
    with pytest.raises(NotAllowed):
        take_over(operator, release=True)
    assert standby.reason()


@pytest.mark.parametrize(("release", "state"), [(True, "idle"), (False, "held")])
def test_taking_over_says_whether_jobs_stay_held_and_happens_once(grid, copy, release, state):
    message = take_over(grid.admin, release)
    assert grid.job("1.0").state_word == state
    assert ("stay held: 1." in message) == (state == "held")
    with pytest.raises(Conflict):
        take_over(grid.admin, release)
