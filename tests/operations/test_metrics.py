"""/metrics, read as Prometheus reads it."""

import pytest
from django.db.models import F
from prometheus_client.parser import text_string_to_metric_families

from scheduler import tasks
from scheduler.models import Job, Machine, Token
from scheduler.upkeep import timings, vitals
from tests.cast import SLEEPER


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
        timings.note(tasks.negotiate.name, seconds)
        vitals.report(name, ["negotiation"])

    found = scrape()

    assert found["caraway_processes", "negotiation"] == found["caraway_task_seconds_count", "negotiate"] == 2
    assert found["caraway_task_seconds_sum", "negotiate"] == 3.02
    assert found["caraway_task_seconds_bucket", "0.025", "negotiate"] == 1
