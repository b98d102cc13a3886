"""The words for states. tests/console/test_counts.py holds that every place uses them."""

import pytest

from scheduler.jobs import counts
from scheduler.models import State, Submission
from tests.support.fake_pool import SLEEPER


@pytest.mark.parametrize(
    ("totals", "dag_state", "word"),
    [
        ({"completed": 4}, None, "completed"),
        ({"completed": 2, "removed": 2}, None, "removed"),
        ({"completed": 2, "failed": 1, "removed": 2}, None, "failed"),
        ({"completed": 2, "failed": 1, "held": 1}, None, "held"),
        ({"completed": 1, "controllers": 1}, "running", "running"),
        ({"running": 1, "controllers": 1}, "held", "held"),
        ({"completed": 2, "failed": 1}, "succeeded", "completed"),
    ],
    ids=str,
)
def test_one_word_stands_for_a_submission(totals, dag_state, word):
    assert counts.state_of_submission(Submission(**totals), dag_state) == word


def test_a_deferred_job_is_idle_in_its_slot_until_its_program_starts(grid, clock, api):
    def shown():
        job = grid.job("1.0")
        return job.state, api.ok("GET", "/jobs/1.0")["state"], counts.of_submission(job.submission)

    grid.join()
    grid.submit(f"{SLEEPER}deferral_time = {int(clock.now) + 100}\ndeferral_window = 30\nqueue")
    grid.negotiate()
    assert shown() == (State.RUNNING, "idle", {"idle": 1})
    assert api.ok("POST", "/jobs/totals")["running"] == 1
    assert api.ok("GET", "/jobs/1.0/why")["cause"] == "deferred"
    clock.move(101)
    grid.negotiate()
    assert shown() == (State.RUNNING, "running", {"running": 1})


def test_rest_tells_that_a_completed_job_failed(grid, api):
    grid.join()
    grid.submit()
    grid.negotiate()
    grid.finish("1.0", exit_code=3)
    job = api.ok("GET", "/jobs/1.0")
    assert (job["state"], job["failed"], job["attributes"]["JobStatus"]) == ("completed", True, 4)
    query = {"scope": "history", "constraint": 'ShownState == "failed"', "columns": ["ShownState"]}
    assert api.ok("POST", "/jobs/query", query)["rows"] == [["1.0", "failed"]]
