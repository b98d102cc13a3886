"""max_materialize and max_idle, which let a cluster's jobs into the queue a few at a time."""

import pytest

from caraway.errors import BadInput
from caraway.language.submit import parse
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import open_ledger
from scheduler.models import Job, State
from scheduler.submit import clusters
from tests.support.fake_pool import SLEEPER


def test_a_throttle_skips_a_job_that_was_removed_before_it_entered_the_queue(grid):
    grid.submit(f"{SLEEPER}max_materialize = 1\nqueue 3")
    grid.act("remove", "1.1")
    grid.act("remove", "1.0")
    grid.sweep()
    assert [job.label for job in Job.objects.queue()] == ["1.2"]


@pytest.mark.parametrize("name", ["JobMaterializeLimit", "jobmaterializemaxidle"])
def test_an_edit_of_a_throttle_is_refused(grid, name):
    grid.submit(f"{SLEEPER}max_materialize = 1\nmax_idle = 1\nqueue 3")
    with pytest.raises(BadInput, match="keeps the max_materialize and max_idle"):
        grid.act("edit", "1.0", attributes={name: "3"})


def test_spooled_jobs_that_await_fetching_leave_room_under_max_materialize(grid, owner):
    grid.join()
    description = parse(f"{SLEEPER}max_materialize = 1\nqueue 2")._replace(directory="/home/ada")
    clusters.submit(owner, description, spool=True)
    with open_ledger("ada") as ledger:
        for job in ledger.load(Job.objects.all()):
            lifecycle.release(ledger, job, "Data files spooled")
    grid.negotiate()
    grid.finish("1.0")
    grid.sweep()
    assert [job.state for job in Job.objects.queue().order_by("id")] == [State.COMPLETED, State.IDLE]
