"""What the status page and `caraway doctor` find wrong with a pool."""

import time
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from benchmarks.pools import until
from console import asgi
from console.celery import QUEUES
from console.launch.ports import reserved_port
from console.live import agents, threads
from console.status import connections, findings, pages
from scheduler import standby, tasks
from scheduler.maintenance import timings, vitals
from scheduler.models import AttachedPool, Launch, Notification, ServerProcess, Webhook
from scheduler.notifications import delivery, mail
from scheduler.operations.config.imports import import_text
from scheduler.remote.grid import reservations
from tests.support.fake_pool import SLEEPER
from tests.support.postgresql import set_fsync

EVERY_PROCESS = {"1@a": ["web"], "2@a": ["beat"], "3@b": list(QUEUES)}


@pytest.fixture
def healthy(clock, grid):
    grid.join().connect(version=pages.__version__)
    for name, roles in EVERY_PROCESS.items():
        vitals.report(name, roles)
    timings.record_task(tasks.sweep.name, 0.01)
    timings.record_task(tasks.negotiate.name, 0.01)
    vitals.report("3@b", list(QUEUES))


def fall_silent(name):
    ServerProcess.objects.filter(name=name).update(seen_at=time.time() - vitals.MISSED_AFTER_SECONDS)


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
    pages.Histogram.objects.update(latest_at=time.time() - 100)
    client.force_login(admin)
    assert "no sweep has succeeded for 10" in client.get("/status/").text


@pytest.mark.parametrize(("interval", "overdue"), [(5, True), (300, False)])
def test_negotiation_that_never_succeeds_is_a_fault_once_it_is_overdue(healthy, admin, interval, overdue):
    import_text(f"NEGOTIATOR_INTERVAL = {interval}", admin)
    ServerProcess.objects.update(started_at=0)
    pages.Histogram.objects.filter(name=tasks.negotiate.name).update(latest_at=time.time() - 100)
    found = [(it.serious, "No negotiation cycle" in it.problem) for it in findings.processes()]
    assert found == [(True, True)] * overdue


def test_doctor_counts_a_connection_for_each_thread_of_a_web_process():
    held = [it for module in (asgi, threads, agents) for it in vars(module).values()]
    pools = {getattr(it, "executor", None) or getattr(it, "_thread", it) for it in held if callable(it)}
    pools |= {it for it in held if isinstance(it, ThreadPoolExecutor)}
    counted = sum(it._max_workers for it in pools if isinstance(it, ThreadPoolExecutor))
    assert connections.OF_A_WEB_PROCESS - 10 < counted < connections.OF_A_WEB_PROCESS


def test_doctor_counts_the_threads_of_grid_jobs_and_webhooks_once_the_pool_has_any(grid):
    without = connections.needed()
    Webhook.objects.create(owner=grid.owner, url="https://hooks.test/", secret="s")
    assert connections.needed() == without + 1
    grid.submit(f"{SLEEPER}queue")
    Launch.objects.create(
        job=grid.job("1.0"), owner=grid.owner, created_at=0, look_at=0, ended_at=1, job_state=1
    )
    assert connections.needed() > without + reservations.MOST_THREADS


@pytest.fixture
def doctor(transactional_db, healthy, monkeypatch):
    monkeypatch.setattr("console.status.doctor._database", lambda: iter(()))  # SQLite's is in memory

    def examine():
        out = StringIO()
        try:
            call_command("doctor", stdout=out)
        except CommandError:
            return False, out.getvalue()
        return True, out.getvalue()

    return examine


@pytest.fixture
def durable(transactional_db):
    """The tests' PostgreSQL runs without fsync, which the doctor reports."""
    if connection.vendor != "postgresql":
        yield
        return
    connection.ensure_connection()
    set_fsync(connection.connection, "on")
    yield
    connection.ensure_connection()
    set_fsync(connection.connection, "off")


def test_doctor_passes_a_sound_pool(doctor, durable):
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


@pytest.fixture
def complaints(doctor, client, admin, owner):
    """What an admin reads on the status page and from the doctor, and what another user does on the page."""

    def read():
        client.force_login(owner)
        public = client.get("/status/").text
        client.force_login(admin)
        return client.get("/status/").text, doctor()[1], public

    return read


def test_a_mail_server_that_is_down_is_found_with_no_mail_to_send(complaints, settings, client):
    with reserved_port() as port:
        settings.SENDS_MAIL, settings.EMAIL_HOST, settings.EMAIL_PORT = True, "127.0.0.1", port
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        delivery.watch_mail_server()
        until(mail.outage)
        page, doctor, _ = complaints()
    assert "no mail goes out" in page and "Connection refused" in page and "FAULT    Mail" in doctor


def test_a_restored_copy_does_not_try_the_mail_server(grid, settings):
    with reserved_port() as port:
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", port
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        standby.begin("A copy from")
        assert mail.probe() == ""
        standby.end("root", release=False)
        assert "Connection refused" in mail.probe()


def test_an_attached_pool_that_is_down_is_a_fault(complaints):
    AttachedPool.objects.create(name="campus", collector="cm.test:9618", trouble="Connection refused.")
    page, doctor, public = complaints()
    assert all("HTCondor pool campus cannot be read" in text for text in (page, doctor, public))


def test_a_failing_webhook_shows_until_a_later_call_gets_through(complaints, owner):
    call = {"owner": owner, "route": "webhook", "content": {}, "created_at": time.time()}
    Notification.objects.create(error="It answered 500.", **call)
    assert ["It answered 500." in text for text in complaints()] == [True, True, False]
    Notification.objects.create(delivered_at=time.time(), **call)
    assert "Everything is working" in complaints()[0]
