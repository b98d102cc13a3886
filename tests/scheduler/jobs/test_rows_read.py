"""How many rows SQLite reads, counted in the steps of its virtual machine."""

import time
from contextlib import contextmanager

import pytest
from django.db import connection

from scheduler import tasks
from scheduler.compiled_queries.negotiation import any_job_needs_auto_cluster
from scheduler.compiled_queries.sweep import any_due_deferred_job
from scheduler.jobs import queries
from scheduler.jobs.selection import Selection, candidates
from scheduler.maintenance import retention
from scheduler.models import AttachedPool, Cluster, Job, PoolState, Submission
from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, job_key
from scheduler.operations import actions
from scheduler.remote.attached import owners
from scheduler.remote.grid import manager
from tests.support.fake_pool import SLEEPER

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
        manager.poll()
        assert not any_due_deferred_job(time.time())
        assert not any_job_needs_auto_cluster(2e9)


def test_totals_read_neither_the_queue_nor_history(grid, owner):
    grid.submit(f"{SLEEPER}queue 2000")
    actions.act(owner, actions.Request(actions.Action.REMOVE), Selection())
    grid.submit(f"{SLEEPER}queue 2000")
    for selection in (Selection(), Selection(mine=True)):
        with fewer_steps_than(1000):
            assert queries.totals(owner, selection)["idle"] == 2000


def test_stopping_a_run_reads_no_other_job(grid):
    agent = grid.join(cpus=1)
    grid.submit()
    grid.negotiate()
    grid.submit(f"{SLEEPER}hold = true\nqueue 2000")
    grid.act("hold", "1.0")
    with fewer_steps_than(2000):
        assert agent.session.orders().stop


def test_pruning_reads_no_job_that_stays(grid):
    grid.configure("HISTORY_RETENTION_DAYS = 30")
    grid.join(cpus=10)
    grid.submit(f"{SLEEPER}queue 10")
    grid.negotiate()
    for proc in range(10):
        grid.finish(f"1.{proc}")
    grid.submit(f"{SLEEPER}hold = true\nqueue 5000")
    PoolState.objects.update(accounted_at=time.time())
    with fewer_steps_than(15_000):
        assert retention.prune(time.time() + 31 * 86400) == 10


def test_detaching_a_pool_does_not_read_our_jobs_for_each_of_its_clusters(grid, owner):
    pool = AttachedPool.objects.create(name="campus", collector="127.0.0.1:1")
    first = pool.schedds.create(id=1, name="one").id * CLUSTERS_PER_SCHEDD
    batch = Submission.objects.create(owner=owner, pool=pool, first_cluster=first, created_at=0)
    for key in range(first, first + 100):
        Cluster.objects.create(id=key, submission=batch, owner=owner, ad={}, size=1, created_at=0)
    grid.submit(f"{SLEEPER}queue 2000")
    actions.act(owner, actions.Request(actions.Action.HOLD), Selection())
    with fewer_steps_than(100_000):
        owners.detach(pool)
    assert Cluster.objects.count() == 1
