"""Setting a server's clock changes no length of time."""

import time

import pytest
from django.core.cache import cache

from caraway import clock as host_clock
from console.celery import app
from console.launch.beat_scheduler import BeatScheduler
from scheduler import clock_steps, db, tasks
from scheduler.accounts import usage
from scheduler.config import knobs
from scheduler.db import locks
from scheduler.execution import faults, leases
from scheduler.files import spool
from scheduler.maintenance import retention
from scheduler.models import ClockStep, HostClock, Job, Machine, PoolState, State, Submitter, Token
from scheduler.negotiation.accountant import charge_usage
from tests.support.fake_pool import SLEEPER

HOUR, YEAR = 3600, 365 * 86400
BOTH_WAYS = pytest.mark.parametrize("step", [HOUR, -HOUR, YEAR, -YEAR])


class Host:
    """The `clock` fixture's time, which passes or is set."""

    def __init__(self, clock):
        self.clock, self.error = clock, 0.0

    def steady_time(self):
        return self.clock.now - self.error

    def wait(self, seconds):
        for _ in range(int(seconds / 2)):
            self.clock.move(2)
            leases.pulse()

    def set_clock(self, seconds):
        self.error += seconds
        self.clock.move(seconds)
        clock_steps.catch_up()


@pytest.fixture
def host(transactional_db, grid, clock, monkeypatch):
    host = Host(clock)
    monkeypatch.setattr(host_clock, "steady_time", host.steady_time)
    monkeypatch.setattr(locks, "first_as_writer", None)
    monkeypatch.setattr(clock_steps, "_known_offset", None)
    monkeypatch.setattr(clock_steps, "_PULSE_WAIT_SECONDS", 0)
    clock_steps.watch()
    leases.pulse()
    return host


def start(grid, *lines):
    grid.join()
    grid.submit("\n".join([SLEEPER, *lines, "queue"]))
    grid.negotiate()


@BOTH_WAYS
@pytest.mark.parametrize("limit", [
    "allowed_execute_duration = 20",
    "periodic_hold = ServerTime - JobCurrentStartDate > 20",
    "periodic_hold = ServerTime - QDate > 20",
])  # fmt: skip
def test_a_time_limit_falls_due_when_its_seconds_have_passed(grid, host, step, limit):
    start(grid, limit)
    host.wait(8)
    host.set_clock(step)
    host.wait(8)
    grid.sweep()
    assert grid.job("1.0").state == State.RUNNING
    host.wait(8)
    grid.sweep()
    assert grid.job("1.0").state == State.HELD


@BOTH_WAYS
def test_a_run_is_timed_and_charged_for_the_seconds_that_it_took(grid, host, step):
    start(grid)
    host.wait(40)
    grid.negotiate()
    usage.roll_up()
    host.set_clock(step)
    host.wait(40)
    grid.finish("1.0")
    host.wait(40)
    grid.negotiate()
    usage.roll_up()
    assert grid.value("1.0", "RemoteWallClockTime") == 80
    assert Submitter.objects.get().weighted_seconds == pytest.approx(80, abs=1)
    (total,) = usage.report(0, time.time() + 2 * YEAR)
    assert total.core_hours * HOUR == pytest.approx(80, abs=1)


@BOTH_WAYS
def test_a_lease_keeps_its_length(grid, host, step):
    grid.configure("JOB_DEFAULT_LEASE_DURATION = 20")
    start(grid)
    host.set_clock(step)
    host.wait(16)
    leases.expire()
    assert grid.job("1.0").state == State.RUNNING
    host.wait(8)
    leases.expire()
    assert grid.job("1.0").state == State.IDLE


@BOTH_WAYS
def test_a_token_lasts_as_long_as_it_was_issued_for(grid, host, step):
    Token.objects.issue(user=grid.owner, name="brief", expires_at=time.time() + 10)
    host.set_clock(step)
    assert Token.objects.usable().exists()
    host.wait(12)
    assert not Token.objects.usable().exists()


@BOTH_WAYS
def test_history_keeps_its_dates_and_is_not_pruned_early(grid, host, step):
    grid.configure("HISTORY_RETENTION_DAYS = 1")
    start(grid)
    grid.finish("1.0")
    completed = grid.value("1.0", "CompletionDate")
    host.set_clock(step)
    host.wait(40)
    grid.negotiate()
    assert retention.prune() == 0
    assert grid.value("1.0", "CompletionDate") == completed


def test_spooled_files_do_not_expire_early(grid, host):
    grid.configure("SPOOL_RETENTION_DAYS = 0.001")
    finished_at = time.time()
    host.set_clock(YEAR)
    assert not spool.has_expired(finished_at)
    host.wait(100)
    assert spool.has_expired(finished_at)


@BOTH_WAYS
def test_a_machine_that_was_set_aside_rests_for_as_long(grid, host, step):
    with db.writing():
        faults.set_aside(grid.join().machine, faults.Fault(reason="No disk"), time.time())
    host.set_clock(step)
    (fault,) = faults.faults_of(Machine.objects.get())
    assert fault.retry_at - time.time() == pytest.approx(fault.pause, abs=1)


def test_a_start_time_that_a_user_chose_stays(grid, host):
    chosen = int(time.time()) + 2 * HOUR
    grid.submit(f"{SLEEPER}deferral_time = {chosen}\nqueue")
    deadline = Job.objects.get().deadline
    host.set_clock(HOUR)
    assert (grid.value("1.0", "DeferralTime"), Job.objects.get().deadline) == (chosen, deadline)


def test_no_pause_in_the_cache_outlasts_a_step_back(host):
    cache.set("resting", True, timeout=2)
    host.set_clock(-HOUR)
    assert cache.get("resting") is None


def test_a_step_is_followed_once_by_all_processes_and_hosts(host, monkeypatch):
    def write_as(boot_id):
        monkeypatch.setattr(host_clock, "boot_id", lambda: boot_id)
        monkeypatch.setattr(clock_steps, "_known_offset", None)
        with db.writing():
            pass

    write_as("first")
    write_as("second")
    host.set_clock(HOUR)
    write_as("second")
    write_as("first")
    assert [round(step.seconds) for step in ClockStep.objects.all()] == [HOUR]


def test_a_clock_that_a_reboot_set_back_is_followed(grid, host, monkeypatch):
    grid.join()
    HostClock.objects.update(boot_id="earlier")
    monkeypatch.setattr(clock_steps, "_known_offset", None)
    host.set_clock(-HOUR)
    clock_steps.follow_reboot()
    assert Machine.objects.get().last_contact == pytest.approx(time.time(), abs=1)
    host.set_clock(HOUR)
    assert Machine.objects.get().last_contact == pytest.approx(time.time(), abs=1)


def test_the_beat_goes_by_the_steady_clock(monkeypatch):
    steady, sent = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: steady[0])
    beat = BeatScheduler(app)
    monkeypatch.setattr(beat, "apply_entry", lambda entry, producer: sent.append(entry.task))
    while steady[0] < 21:
        steady[0] += beat.tick()
    assert (sent.count(tasks.sweep.name), sent.count(tasks.take_sample.name)) == (10, 2)


def test_a_step_that_the_first_charge_is_first_to_meet_is_charged_to_nobody(grid, host, clock):
    start(grid)
    host.wait(8)
    host.error += HOUR
    clock.move(HOUR)  # nothing has written since, so the records have not moved yet
    for _ in range(2):
        charge_usage(PoolState.load(), knobs())
    assert Submitter.objects.get().weighted_seconds == pytest.approx(8, abs=1)
