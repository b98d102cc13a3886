"""A DAG's controller is in the queue, though its submission's totals omit it."""

from scheduler.jobs import queries
from scheduler.jobs.selection import Selection
from tests.support.fake_pool import queue_counted_job_by_job


def test_the_queues_totals_count_a_controller(flow, owner):
    flow.submit("JOB a three.sub\n")
    totals = queries.totals(owner, Selection())
    assert totals == queue_counted_job_by_job()
    assert totals["running"] == 4


def test_the_queues_totals_count_a_removed_controller_once(flow, owner):
    flow.submit("JOB a three.sub\nFINAL end step.sub\n")
    flow.act("remove")
    totals = queries.totals(owner, Selection())
    assert totals == queue_counted_job_by_job()
    assert (totals["removed"], totals["running"]) == (1, 1)
