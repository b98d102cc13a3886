"""/metrics, read as Prometheus reads it."""

import time

import pytest
from django.db.models import F
from prometheus_client.parser import text_string_to_metric_families

from scheduler import tasks
from scheduler.maintenance import retention, timings, vitals
from scheduler.models import Job, Machine, PoolState, Token
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def scrape(client, outsider):
    secret = Token.objects.issue(name="prometheus", user=outsider, read_only=True)[1]

    def samples():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {secret}"}).text
        families = text_string_to_metric_families(text)
        return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}

    return samples


def test_metrics_need_a_token(client, db):
    assert client.get("/metrics").status_code == 401


def test_metrics_count_queue_agents_and_each_wait_once(clock, grid, scrape):
    grid.join(cpus=2)
    grid.submit(f"{SLEEPER}queue 5")
    Job.objects.update(queued_at=F("queued_at") - 100)
    grid.negotiate()
    timings.count_waits()
    grid.finish("1.0", 1)
    grid.act("vacate", "1.1")
    grid.negotiate()
    timings.count_waits()
    Machine.objects.create(name="ordered")

    found = scrape()

    assert (found["caraway_agents", "gone"], found["caraway_agents", "yet_to_join"]) == (0, 1)
    assert (found["caraway_jobs", "idle"], found["caraway_jobs", "running"]) == (2, 2)
    assert found["caraway_jobs_finished_total", "failed"] == 1
    assert (found["caraway_agents", "connected"], found["caraway_cores_claimed",]) == (1, 2)
    assert found["caraway_oldest_idle_job_seconds",] >= 100
    placed = Job.objects.filter(matches__gt=0).count()
    assert [found["caraway_job_wait_seconds_bucket", bound] for bound in ("60", "600")] == [0, placed]


def test_task_times_of_several_processes_add_up(clock, db, scrape):
    for name, seconds in (("1@a", 0.02), ("2@b", 3)):
        timings.record_task(tasks.negotiate.name, seconds)
        vitals.report(name, ["negotiation"])

    found = scrape()

    assert found["caraway_processes", "negotiation"] == found["caraway_task_seconds_count", "negotiate"] == 2
    assert found["caraway_task_seconds_sum", "negotiate"] == 3.02
    assert found["caraway_task_seconds_bucket", "0.025", "negotiate"] == 1


def test_no_count_of_finished_jobs_falls_when_they_are_cleared_from_the_queue_or_pruned(grid, scrape):
    def finished():
        found = scrape()
        return [found["caraway_jobs_finished_total", it] for it in ("succeeded", "failed", "removed")]

    grid.configure("HISTORY_RETENTION_DAYS = 1")
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}leave_in_queue = JobStatus == 4\nqueue 4")
    grid.negotiate()
    for label, code in (("1.0", 0), ("1.1", 0), ("1.2", 3)):
        grid.finish(label, code)
    grid.act("remove", "1.3")
    grid.finish("1.3")
    assert finished() == [2, 1, 1]
    for label in ("1.0", "1.1", "1.2"):
        grid.act("remove", label)
    assert finished() == [2, 1, 1]
    PoolState.objects.update(accounted_at=time.time())
    assert retention.prune(time.time() + 2 * 86400) == 4
    assert finished() == [2, 1, 1]
