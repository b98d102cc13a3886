"""The queue's totals are added up from submissions', and must agree with its jobs."""

from scheduler.jobs import queries
from scheduler.jobs.selection import Selection
from tests.support.fake_pool import SLEEPER


def counted(user, **selection):
    return {state: count for state, count in queries.totals(user, Selection(**selection)).items() if count}


def test_totals_count_finished_jobs_that_stay_in_the_queue_and_not_those_that_a_throttle_keeps_out(
    grid, owner, outsider
):
    grid.join(cpus=2)
    grid.submit(f"{SLEEPER}leave_in_queue = ProcId == 0\nqueue 2")
    grid.negotiate()
    grid.finish("1.0")
    grid.finish("1.1")
    grid.submit(f"{SLEEPER}hold = true\nqueue 3", by=outsider)
    assert counted(owner) == {"completed": 1, "held": 3}
    assert counted(owner, mine=True) == {"completed": 1}
    assert counted(outsider, mine=True) == {"held": 3}

    grid.submit(f"{SLEEPER}max_materialize = 2\nqueue 5")
    assert counted(owner, mine=True) == {"completed": 1, "idle": 2}
