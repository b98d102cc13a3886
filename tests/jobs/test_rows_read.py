"""How many rows SQLite reads, counted in the steps of its virtual machine."""

from contextlib import contextmanager

import pytest
from django.db import connection

from scheduler import tasks
from scheduler.grid import manager
from scheduler.jobs import actions, queries
from scheduler.jobs.selection import Selection, candidates
from scheduler.models import Job
from scheduler.models.jobs import job_key
from scheduler.negotiation import cycle
from scheduler.policy import deadlines
from tests.cast import SLEEPER

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL uses every bound on a key")


@contextmanager
def fewer_steps_than(most):
    """SQLite takes several steps for each row that it passes over."""
    hundreds_of_steps = []
    connection.connection.set_progress_handler(lambda: hundreds_of_steps.append(1), 100)
    try:
        yield
    finally:
        connection.connection.set_progress_handler(None, 0)
    assert 100 * len(hundreds_of_steps) < most


def test_a_late_page_starts_at_its_cursor(grid):
    grid.submit(f"{SLEEPER}queue 2000")
    for jobs in (candidates(Selection(), grid.admin), Job.objects.own()):
        with fewer_steps_than(500):
            page = list(jobs.filter(id__lt=job_key(1, 3)).order_by("-id").values_list("id", flat=True))
        assert page == [job_key(1, proc) for proc in (2, 1, 0)]


@pytest.mark.parametrize(
    "selection",
    [
        Selection(),
        Selection(ids=["1"]),
        Selection(ids=["1"], mine=True),
        Selection(ids=[str(cluster) for cluster in range(1, 150)]),
        Selection(constraint="ClusterId == 1"),
        Selection(submission=1),
    ],
)
def test_a_scan_goes_on_from_its_cursor_whatever_else_bounds_it(grid, selection):
    grid.submit(f"{SLEEPER}queue 2000")
    jobs = candidates(selection, grid.owner)
    for newest_first, last_seen, rest in ((False, 1997, [1998, 1999]), (True, 2, [1, 0])):
        cursor = str(job_key(1, last_seen))
        with fewer_steps_than(2000):
            (batch,) = queries.scan(None, selection, jobs, cursor=cursor, newest_first=newest_first)
        assert batch.keys == [job_key(1, proc) for proc in rest]


def test_looking_for_work_reads_no_job_that_is_only_waiting(grid):
    grid.submit(f"{SLEEPER}queue 2000")
    grid.negotiate()
    with fewer_steps_than(2000):
        tasks.sweep()
        manager.look()
        assert not deadlines.some_came_due()
        assert not cycle._any_unshaped(2e9)


def test_totals_read_neither_the_queue_nor_history(grid, owner):
    grid.submit(f"{SLEEPER}queue 2000")
    actions.act(owner, actions.Request(actions.Action.REMOVE), Selection())
    grid.submit(f"{SLEEPER}queue 2000")
    for selection in (Selection(), Selection(mine=True)):
        with fewer_steps_than(1000):
            assert queries.totals(owner, selection)["idle"] == 2000
