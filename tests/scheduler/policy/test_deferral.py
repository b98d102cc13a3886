import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from caraway.errors import BadInput
from scheduler.compiled_queries.sweep import any_due_deferred_job
from scheduler.jobs import deferral
from scheduler.jobs.selection import Selection
from scheduler.models import Job, Run, State
from scheduler.operations import actions
from scheduler.policy import deadlines
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def later(clock):
    """later(60) sets the clock to a minute after the test began."""
    began = clock.now
    return lambda seconds: clock.move(began + seconds - clock.now)


def test_a_deferred_job_takes_a_slot_when_nearly_due_and_starts_when_due(grid, later):
    agent = grid.join()
    grid.submit(f"{SLEEPER}deferral_time = CurrentTime + 600\ndeferral_window = 30\nqueue")
    grid.negotiate()
    assert not Run.objects.exists() and not any_due_deferred_job(time.time())
    later(400)
    assert any_due_deferred_job(time.time())
    grid.negotiate()
    assert Run.objects.exists() and not agent.runs
    later(601)
    assert len(agent.listen().start) == 1


@pytest.mark.parametrize("matched", [False, True])
def test_a_job_that_misses_its_window_is_held_with_the_times(grid, later, matched):
    agent = grid.join()
    grid.submit(f"{SLEEPER}deferral_time = (CurrentTime + 60)\ndeferral_window = 30\nqueue")
    if matched:
        grid.negotiate()
    later(89)
    deadlines.hold_late_jobs()
    assert Job.objects.get().state != State.HELD
    later(93)
    assert agent.listen().start == []
    deadlines.hold_late_jobs()
    job = Job.objects.get()
    assert job.hold_code == 20
    due = grid.value("1.0", "DeferralTime")
    assert all(time.strftime("%H:%M:%S", time.localtime(at)) in job.hold_reason for at in (due, due + 30))


@pytest.mark.parametrize(
    ("after", "times"),
    [
        pytest.param("2026-03-28 12:00", ["03-29 03:00 CEST", "03-30 02:30 CEST"], id="skipped: just after"),
        pytest.param(
            "2026-10-24 12:00", ["10-25 02:30 CEST", "10-26 02:30 CET"], id="repeated: the first time"
        ),
    ],
)
def test_cron_runs_once_across_a_clock_change(settings, after, times):
    settings.TIME_ZONE, zone = "Europe/Berlin", ZoneInfo("Europe/Berlin")
    moment = datetime.fromisoformat(after).replace(tzinfo=zone).timestamp()
    for expected in times:
        moment = deferral.next_cron_time({"cronminute": "30", "cronhour": "2"}, moment)
        assert f"{datetime.fromtimestamp(moment, zone):%m-%d %H:%M %Z}" == expected


def test_a_job_whose_deferral_is_taken_away_while_it_is_held_starts_on_release(grid):
    grid.join()
    grid.submit(f"{SLEEPER}deferral_time = CurrentTime + 86400\nqueue")
    grid.act("hold", "1.0")
    grid.act("release", "1.0", attributes={"DeferralTime": "undefined"})
    grid.negotiate()
    assert grid.job("1.0").starts == 1


def test_an_edited_time_is_worked_out_once_too(grid, clock):
    agent = grid.join()
    grid.submit()
    grid.act("edit", "1.0", attributes={"DeferralTime": "time() + 600", "DeferralWindow": "30"})
    due = int(grid.job("1.0").attributes["DeferralTime"])
    assert grid.value("1.0", "DeferralTime") == due
    clock.now = due - 200
    grid.negotiate()
    clock.now = due + 1
    assert len(agent.listen().start) == 1


def test_a_far_time_is_waited_for_and_a_vast_window_stays_open(grid, later):
    grid.join()
    grid.submit(f"{SLEEPER}deferral_time = {2**40 - 1}\nqueue")
    grid.submit(f"{SLEEPER}deferral_time = CurrentTime\ndeferral_window = {10**15}\nqueue")
    later(60)
    deadlines.hold_late_jobs()
    grid.negotiate()
    assert [job.state for job in Job.objects.order_by("id")] == [State.IDLE, State.RUNNING]


def test_a_late_job_is_held_whatever_time_it_was_given_after_its_match(grid, later):
    grid.join()
    grid.submit(f"{SLEEPER}deferral_time = CurrentTime + 60\nqueue")
    grid.negotiate()
    Job.objects.update(attributes={"DeferralTime": str(9 * 10**11)})  # as an earlier release's edit left it
    later(90)
    deadlines.hold_late_jobs()
    assert grid.job("1.0").hold_code == 20


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param("cron_month = 2\ncron_day_of_month = 30", id="no such day"),
        pytest.param("cron_month = 2\ncron_day_of_month = 30\nhold = true", id="on hold"),
        pytest.param(f'+CronMinute = "{"9" * 5000}"', id="vast number"),
    ],
)
def test_a_cron_schedule_with_no_next_time_is_refused_and_not_run_at_once(grid, lines):
    with pytest.raises(BadInput, match="The cron schedule"):
        grid.submit(f"{SLEEPER}{lines}\nqueue")


def test_a_cron_job_that_a_throttle_keeps_back_is_given_its_time_when_it_is_let_in(grid, later):
    grid.submit(f"{SLEEPER}cron_minute = 0\nmax_materialize = 1\nqueue 2")
    later(7200)
    deadlines.hold_late_jobs()
    grid.act("remove", "1.0")
    grid.sweep()
    assert grid.job("1.1").state == State.IDLE
    assert grid.job("1.1").deadline > grid.value("1.1", "DeferralTime") > time.time() - 60


def test_an_edit_does_not_cost_a_cron_job_the_run_that_is_due(grid, clock):
    grid.join()
    grid.submit(f"{SLEEPER}cron_minute = 0\ncron_window = 600\nrequest_memory = 64GB\nqueue")
    clock.move(grid.value("1.0", "DeferralTime") + 60 - clock.now)
    grid.act("edit", "1.0", attributes={"RequestMemory": "100"})
    grid.negotiate()
    assert grid.value("1.0", "NumJobStarts") == 1


def test_a_job_that_waits_in_its_slot_can_still_be_put_off(grid, later):
    grid.join()
    grid.submit(f"{SLEEPER}deferral_time = CurrentTime + 200\ndeferral_window = 30\nqueue")
    grid.negotiate()
    grid.act("edit", "1.0", attributes={"DeferralTime": str(grid.value("1.0", "DeferralTime") + 1000)})
    for seconds, starts in ((0, 0), (201, 0), (1201, 1)):
        later(seconds)
        grid.negotiate()
        assert grid.value("1.0", "NumJobStarts") == starts


@pytest.mark.parametrize("steps", [["edit"], ["hold", "release"]])
def test_a_cron_job_that_a_throttle_keeps_back_has_no_time_to_miss(grid, steps):
    grid.submit(f"{SLEEPER}cron_minute = 0\nmax_materialize = 1\nqueue 2")
    for step in steps:
        details = {"attributes": {"Crop": "1"}} if step == "edit" else {}
        request = actions.Request(actions.Action(step), **details)
        actions.act(grid.owner, request, Selection(ids=["1"], scope="unfinished"))
    kept_back = Job.objects.get(in_queue=False)
    assert (kept_back.version, kept_back.deadline) == (len(steps), None)


def test_a_job_that_waits_in_its_slot_can_be_given_a_longer_window(grid, clock):
    grid.join()
    grid.submit(f"{SLEEPER}deferral_time = CurrentTime + 200\nqueue")
    grid.negotiate()
    deadline = grid.job("1.0").deadline
    grid.act("edit", "1.0", attributes={"DeferralWindow": "5000"})
    assert grid.job("1.0").deadline == deadline + 5000
