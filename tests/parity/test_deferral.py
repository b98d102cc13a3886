"""Jobs that start at a set time: deferral_time, its window, and cron schedules."""

import time
from datetime import datetime

import pytest

from benchmarks.pools import until
from tests.support.commands import COMPLETED, HELD, IDLE, archived, lines_of, read, submit

pytestmark = pytest.mark.long

MISSED_ITS_TIME = "20"
NOTE_START = "date +%s >> started"


def assert_held_as_missed(pool, work, job, window_closes):
    """HTCondor looks at the window only on the execute machine, which a late job never reaches."""
    time.sleep(max(0, window_closes + 5 - time.time()))
    assert not lines_of(work / "started")
    if pool.kind.startswith("htcondor") and read(pool, job, "JobStatus") != [HELD]:
        pytest.xfail("HTCondor leaves the job waiting although its window has closed")
    until(lambda: read(pool, job, "JobStatus", "HoldReasonCode") == [HELD, MISSED_ITS_TIME])


@pytest.mark.parametrize("universe", ["vanilla", "local"])
def test_a_deferred_job_never_starts_early(pool, work, universe):
    due = int(time.time()) + 6
    job = submit(
        pool, work, NOTE_START, f"universe = {universe}", f"deferral_time = {due}", "deferral_window = 60"
    )
    assert archived(pool, job, "JobStatus", "DeferralTime") == [COMPLETED, str(due)]
    (started,) = lines_of(work / "started")
    assert int(started) >= due


def test_deferral_time_may_be_an_expression(pool, work):
    job = submit(pool, work, NOTE_START, "deferral_time = QDate + 5", "deferral_window = 60")
    (queued,) = archived(pool, job, "QDate")
    assert int(lines_of(work / "started")[0]) >= int(queued) + 5


def test_a_late_job_runs_while_its_window_is_open(pool, work):
    job = submit(pool, work, NOTE_START, f"deferral_time = {int(time.time()) - 600}", "deferral_window = 900")
    assert archived(pool, job, "JobStatus", "ExitCode") == [COMPLETED, "0"]


def test_a_job_due_tomorrow_takes_no_slot_today(pool, work):
    whole_machine = "request_cpus = 16"
    later = submit(pool, work, NOTE_START, whole_machine, f"deferral_time = {int(time.time()) + 86400}")
    now = submit(pool, work, "true", whole_machine)
    assert archived(pool, now, "JobStatus") == [COMPLETED]
    assert read(pool, later, "JobStatus") == [IDLE]


def test_a_job_held_and_released_while_it_waits_still_starts_once_and_not_early(pool, work):
    due = int(time.time()) + 20  # three commands must be over by then, on a busy machine too
    job = submit(pool, work, NOTE_START, f"deferral_time = {due}", "deferral_window = 60")
    time.sleep(3)  # for HTCondor to send it to the machine, where it waits
    pool.run("condor_hold", job)
    pool.run("condor_release", job)
    assert archived(pool, job, "JobStatus") == [COMPLETED]
    (started,) = lines_of(work / "started")
    assert int(started) >= due


def test_a_job_that_finds_a_slot_after_its_window_is_held_and_does_not_run(pool, work):
    lines = [f"deferral_time = {int(time.time()) - 600}", "deferral_window = 30", "hold = true"]
    job = submit(pool, work, NOTE_START, *lines)
    pool.run("condor_qedit", job, "Requirements", "true")  # so that lateness cannot prevent the match
    pool.run("condor_release", job)
    until(lambda: read(pool, job, "JobStatus", "HoldReasonCode") == [HELD, MISSED_ITS_TIME])
    assert not lines_of(work / "started")


def test_a_job_submitted_after_its_window_is_held(pool, work):
    job = submit(pool, work, NOTE_START, f"deferral_time = {int(time.time()) - 600}", "deferral_window = 30")
    assert_held_as_missed(pool, work, job, time.time())


def test_a_job_that_matches_nothing_until_its_window_closes_is_held(pool, work):
    due = int(time.time()) + 2
    lines = [f"deferral_time = {due}", "deferral_window = 1", "requirements = TARGET.NoSuchFeature =?= true"]
    assert_held_as_missed(pool, work, submit(pool, work, NOTE_START, *lines), due + 1)


@pytest.mark.config("NUM_CPUS = 2")
def test_a_job_whose_machine_is_turned_off_until_its_window_closes_is_held(pool, work):
    due = int(time.time()) + 20  # the machine must be off by then
    job = submit(pool, work, NOTE_START, f"deferral_time = {due}", "deferral_window = 1")
    time.sleep(3)  # for HTCondor to send it to the machine, where it waits
    pool.run("condor_off", "-subsystem", "startd")
    assert_held_as_missed(pool, work, job, due + 1)


def test_cron_sets_the_next_time_that_fits_every_field(pool, work):
    today = datetime.now()
    month = (today.month + 2) % 12 + 1
    lines = [f"cron_month = {month}", "cron_day_of_month = 9,20", "cron_hour = 14-18/2", "cron_minute = 25"]
    job = submit(pool, work, NOTE_START, *lines)
    until(lambda: read(pool, job, "DeferralTime > QDate") == ["true"])
    due = datetime.fromtimestamp(int(read(pool, job, "DeferralTime")[0]))
    assert due == datetime(today.year + (month < today.month), month, 9, 14, 25)


def test_a_cron_job_runs_on_the_minute_and_is_then_set_for_the_next(pool, work):
    gated = f"{NOTE_START}; until test -e gate; do sleep 0.1; done"  # or a minute that begins now moves it on
    job = submit(pool, work, gated, "cron_minute = *", "cron_window = 30", "on_exit_remove = false")
    until(lambda: read(pool, job, "DeferralTime >= QDate") == ["true"])
    due = int(read(pool, job, "DeferralTime")[0])
    assert due % 60 == 0
    (work / "gate").touch()

    until(lambda: lines_of(work / "started"), 100)
    until(lambda: read(pool, job, "DeferralTime") == [str(due + 60)])
    (started,) = lines_of(work / "started")
    assert due <= int(started) <= due + 30
