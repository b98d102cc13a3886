import time

import pytest

from scheduler.accounts import usage
from scheduler.jobs import feed
from scheduler.maintenance import retention
from scheduler.maintenance.invariants import violations
from scheduler.models import Event, Job, Machine, PoolState, Run, Submission
from tests.support.fake_pool import SLEEPER

DAY = 86400


@pytest.fixture
def ended(grid):
    """A submission with two successes, a failure and a removed job."""
    grid.configure("HISTORY_RETENTION_DAYS = 30")
    grid.join()
    grid.submit(f"{SLEEPER}queue 4")
    grid.negotiate()
    Run.objects.update(created_at=time.time() - 3600)
    for label, code in (("1.0", 0), ("1.1", 0), ("1.2", 3)):
        grid.finish(label, code)
    grid.act("remove", "1.3")
    grid.negotiate()
    PoolState.objects.update(accounted_at=time.time())
    return Submission.objects.get()


def prune_after(days):
    return retention.prune(time.time() + days * DAY)


def test_totals_usage_and_rules_hold_after_every_batch(ended, monkeypatch):
    used = usage.report(0, time.time() + DAY)
    delete_jobs, batches = retention._delete_jobs, []
    monkeypatch.setattr(retention, "BATCH_SIZE", 3)
    monkeypatch.setattr(
        retention, "_delete_jobs", lambda keys: batches.append((delete_jobs(keys), violations())) or len(keys)
    )

    assert prune_after(31) == 4

    assert batches == [(3, []), (1, [])]
    assert [model.objects.count() for model in (Job, Run, Event)] == [0, 0, 0]
    kept = Submission.objects.get()
    assert (kept.totals, kept.failed) == (ended.totals, 1)
    assert [line.core_hours for line in used] == [pytest.approx(4, abs=0.1)]
    assert usage.report(0, time.time() + DAY)[0].core_hours == pytest.approx(used[0].core_hours)


def test_young_history_is_kept(ended):
    assert prune_after(29) == 0


def test_with_no_retention_set_all_is_kept(ended, grid):
    grid.configure("HISTORY_RETENTION_DAYS =")
    assert prune_after(10_000) == 0


def test_an_unfinished_submission_keeps_its_finished_jobs(ended, grid):
    grid.submit(f"{SLEEPER}queue 2")
    grid.act("remove", "2.0")
    prune_after(31)
    assert [job.label for job in Job.objects.order_by("id")] == ["2.0", "2.1"]


def test_a_job_stays_until_its_user_log_is_written(ended):
    machine = Machine.objects.get()
    Event.objects.filter(job=Job.objects.order_by("id").first()).update(logged_by=machine)
    assert prune_after(31) == 3
    Machine.objects.update(logged_through=feed.latest())
    assert prune_after(31) == 1


def test_a_job_stays_until_its_owner_is_charged(ended):
    PoolState.objects.update(accounted_at=0)
    assert prune_after(31) == 0


def test_a_cursor_of_the_feed_outlives_its_event(ended, grid):
    cursor = feed.latest()
    prune_after(31)
    assert feed.read(grid.admin, cursor, 10).events == []
    grid.submit()
    assert [event["kind"] for event in feed.read(grid.admin, cursor, 10).events] == ["submitted"]


def test_check_pool_still_sees_a_wrong_total(ended):
    prune_after(31)
    Submission.objects.update(completed=9)
    assert violations() == [f"Submission {ended.id} counts 9 completed, and has 3."]
    Submission.objects.update(completed=3)


def test_pages_of_a_pruned_submission_still_open(ended, client, admin):
    prune_after(31)
    client.force_login(admin)
    for path in ("/", "/submissions/", f"/submissions/{ended.id}/", f"/api/v1/submissions/{ended.id}"):
        assert client.get(path).status_code == 200, path


def test_no_foreign_key_can_keep_a_job_or_a_run_from_being_pruned():
    for model in (Job, Run):
        for link in model._meta.get_fields(include_hidden=True):
            if link.auto_created and link.is_relation and link.related_model not in (Job, Run, Event):
                assert link.on_delete.__name__ in ("CASCADE", "SET_NULL"), link


def test_nothing_offers_to_submit_pruned_jobs_again(ended, client):
    client.force_login(ended.owner)
    assert client.get(f"/submissions/{ended.id}/").text.count("/submit/?from=") == 2
    prune_after(31)
    assert "/submit/?from=" not in client.get(f"/submissions/{ended.id}/").text
