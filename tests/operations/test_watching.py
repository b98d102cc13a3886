"""Probes, metrics, logs, the status page and the doctor."""

import json
import logging.config
import time
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest
from django import db
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import F
from prometheus_client.parser import text_string_to_metric_families

from console import asgi
from console.celery import QUEUES
from console.live import agents, threads
from console.operations import findings, views
from console.operations.doctor import _CONNECTIONS_OF_A_WEB_PROCESS
from scheduler import tasks
from scheduler.configuration.importing import import_text
from scheduler.errors import Conflict
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import ledger
from scheduler.models import Job, Machine, ServerProcess, Token
from scheduler.upkeep import timings, vitals
from tests.cast import SLEEPER

EVERY_PROCESS = {"1@a": ["web"], "2@a": ["beat"], "3@b": list(QUEUES)}


@pytest.fixture
def healthy(clock, grid):
    grid.join().connect(version=views.__version__)
    for name, roles in EVERY_PROCESS.items():
        vitals.report(name, roles)
    timings.note(tasks.sweep.name, 0.01)
    timings.note(tasks.negotiate.name, 0.01)
    vitals.report("3@b", list(QUEUES))


@pytest.fixture
def scrape(client, outsider):
    secret = Token.objects.issue(name="prometheus", user=outsider, read_only=True)[1]

    def samples():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {secret}"}).text
        families = text_string_to_metric_families(text)
        return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}

    return samples


def fall_silent(name):
    ServerProcess.objects.filter(name=name).update(seen_at=time.time() - vitals.MISSED_AFTER_SECONDS)


def test_health_needs_no_database(client):
    assert client.get("/healthz").text == "alive\n"


def test_readiness_follows_the_database(client, db):
    assert client.get("/readyz").status_code == 200
    MigrationRecorder(views.db.connection).migration_qs.filter(app="scheduler").delete()
    assert (client.get("/readyz").status_code, "migrate" in client.get("/readyz").text) == (503, True)


def test_not_ready_while_the_database_is_away(client, monkeypatch):
    def away():
        raise db.OperationalError("password of caraway at db.internal")

    monkeypatch.setattr(views, "lacks_migrations", away)
    answer = client.get("/readyz")
    assert (answer.status_code, answer.text) == (503, "the database does not answer\n")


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


@pytest.mark.parametrize(
    ("silent", "words"),
    [("nobody", "Everything is working"), ("2@a", "No beat is alive"), ("3@b", "No worker is alive")],
)
def test_status_page_says_who_is_missing(healthy, client, admin, silent, words):
    fall_silent(silent)
    client.force_login(admin)
    assert words in client.get("/status/").text


def test_status_page_names_processes_only_to_operators(healthy, client, owner, operator):
    for user in (owner, operator):
        client.force_login(user)
        assert ("3@b" in client.get("/status/").text) == (user is operator)


def test_status_page_sees_workers_that_get_nothing_done(healthy, client, admin):
    ServerProcess.objects.update(started_at=0)
    views.Histogram.objects.update(latest_at=time.time() - 100)
    client.force_login(admin)
    assert "no sweep has succeeded for 10" in client.get("/status/").text


@pytest.mark.parametrize(("interval", "overdue"), [(5, True), (300, False)])
def test_negotiation_that_never_succeeds_is_a_fault_once_it_is_overdue(healthy, admin, interval, overdue):
    import_text(f"NEGOTIATOR_INTERVAL = {interval}", admin)
    ServerProcess.objects.update(started_at=0)
    views.Histogram.objects.filter(name=tasks.negotiate.name).update(latest_at=time.time() - 100)
    found = [(it.grave, "No negotiation cycle" in it.trouble) for it in findings.processes()]
    assert found == [(True, True)] * overdue


def test_doctor_counts_a_connection_for_each_thread_of_a_web_process():
    held = [it for module in (asgi, threads, agents) for it in vars(module).values()]
    pools = {getattr(it, "executor", None) or getattr(it, "_thread", it) for it in held if callable(it)}
    pools |= {it for it in held if isinstance(it, ThreadPoolExecutor)}
    counted = sum(it._max_workers for it in pools if isinstance(it, ThreadPoolExecutor))
    assert _CONNECTIONS_OF_A_WEB_PROCESS - 10 < counted < _CONNECTIONS_OF_A_WEB_PROCESS


@pytest.fixture
def doctor(transactional_db, healthy, monkeypatch):
    monkeypatch.setattr("console.operations.doctor._database", lambda: iter(()))  # SQLite's is in memory

    def examine():
        out = StringIO()
        try:
            call_command("doctor", stdout=out)
        except CommandError:
            return False, out.getvalue()
        return True, out.getvalue()

    return examine


def test_doctor_passes_a_sound_pool(doctor):
    passed, said = doctor()
    assert passed and all(line.startswith("ok") for line in said.splitlines()), said


def test_doctor_gives_a_remedy_for_each_fault(doctor, admin, settings, tmp_path):
    vitals.report("3@b", ["negotiation"])
    type(admin).objects.update(is_superuser=False)
    (tmp_path / "file").touch()
    settings.MEDIA_ROOT, settings.DEBUG = tmp_path / "file", True
    settings.PROXY_USER_HEADER = "X-Remote-User"

    passed, said = doctor()

    assert not passed
    for words in ("queues: dags, notices", "caraway createsuperuser", "CARAWAY_SPOOL", "Unset CARAWAY_DEBUG"):
        assert words in said
    assert "Set CARAWAY_PROXY_SECRET" in said


def test_committed_events_are_logged_as_json_lines(grid, caplog, django_capture_on_commit_callbacks):
    grid.submit()
    caplog.set_level(logging.INFO, "scheduler.events")
    with django_capture_on_commit_callbacks() as committed:
        with pytest.raises(Conflict), ledger("nobody") as book:
            lifecycle.hold(book, book.load(Job.objects.all())[0], "undone", 1, 0)
            book.flush()
            raise Conflict
        grid.act("hold", "1.0", reason='two\n"lines"')
    for callback in committed:
        if callback.func.__name__ == "_log":
            callback()

    formatter = logging.config.DictConfigurator({}).configure_formatter(
        dict(settings.LOGGING["formatters"]["json"])
    )
    (line,) = [formatter.format(record) for record in caplog.records]
    assert "\n" not in line
    assert (
        json.loads(line).items() >= {"job": "1.0", "event": "held", "actor": "ada", "level": "INFO"}.items()
    )
    assert 'two\n"lines"' in json.loads(line)["reason"]
