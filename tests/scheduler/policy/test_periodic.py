import itertools
import time

import pytest

from scheduler.models import Event, Job, State
from scheduler.policy import periodic, verdicts
from tests.support.fake_pool import SLEEPER


def test_the_event_keeps_the_expression_and_what_it_saw(grid):
    grid.submit(f"{SLEEPER}+Errors = $(Process)\nperiodic_hold = Errors > 0\nqueue 2")
    grid.sweep()
    assert [job.state for job in Job.objects.order_by("id")] == [State.IDLE, State.HELD]
    event = Event.objects.get(kind="held")
    assert (event.actor, event.data["expression"], event.data["saw"]) == (
        "policy",
        "Errors > 0",
        {"Errors": "1"},
    )


def test_a_verdict_on_a_job_that_has_since_changed_is_dropped(grid, monkeypatch):
    grid.submit(f"{SLEEPER}+Errors = 1\nperiodic_remove = Errors > 0\nqueue")
    carry_out = periodic._carry_out

    def late(decided):
        grid.act("edit", "1.0", attributes={"Errors": "0"})
        carry_out(decided)

    monkeypatch.setattr(periodic, "_carry_out", late)
    grid.sweep()
    assert (grid.job("1.0").state, grid.value("1.0", "Errors")) == (State.IDLE, 0)


def test_a_bad_expression_affects_only_its_own_job(grid):
    grid.submit(f'{SLEEPER}periodic_remove = "a" > 3\nqueue')
    grid.submit(f"{SLEEPER}periodic_remove = JobStatus == 1\nqueue")
    grid.sweep()
    assert (grid.job("1.0").hold_code, grid.job("2.0").state) == (5, State.REMOVED)
    assert "evaluated to ERROR" in grid.job("1.0").hold_reason


@pytest.mark.parametrize(
    ("readings", "state"),
    [
        pytest.param(lambda: itertools.count(), State.HELD, id="slow each time"),
        pytest.param(lambda: itertools.chain([0], itertools.repeat(1)), State.IDLE, id="one pause"),
    ],
)
def test_a_slow_expression_holds_its_job_and_a_pause_of_the_server_does_not(
    grid, monkeypatch, readings, state
):
    grid.submit(f"{SLEEPER}periodic_hold = ProcId > 3\nqueue")
    monkeypatch.setattr(time, "thread_time", readings().__next__)
    periodic._judge([grid.job("1.0").id], verdicts.Site.load())
    assert grid.job("1.0").state == state


def test_a_job_that_changes_is_judged_between_sweeps(grid, clock):
    grid.submit(f"{SLEEPER}periodic_hold = Errors > 0\nqueue")
    periodic.run_pass()
    grid.act("edit", "1.0", attributes={"Errors": "1"})
    periodic.run_pass()
    assert grid.job("1.0").state == State.HELD


def test_rules_that_keep_holding_and_releasing_a_job_are_slowed_down(grid, clock):
    grid.submit(f"{SLEEPER}periodic_hold = true\nperiodic_release = true\nqueue")
    for _ in range(12):
        grid.sweep()
    assert grid.job("1.0").holds == verdicts.LOOP_RELEASES + 1
    clock.move(2)
    grid.sweep()
    assert grid.job("1.0").looping


def test_no_rule_releases_a_job_that_is_held_for_spooling(grid):
    grid.configure("SYSTEM_PERIODIC_RELEASE = true")
    grid.submit(f"{SLEEPER}periodic_release = true\nqueue", spool=True)
    grid.sweep()
    assert grid.job("1.0").hold_code == 16


def test_a_finished_job_leaves_when_leave_in_queue_lets_it(grid):
    grid.join()
    grid.submit(f"{SLEEPER}leave_in_queue = time() - CompletionDate < 100\nqueue")
    grid.negotiate()
    grid.finish("1.0")
    grid.sweep()
    assert grid.job("1.0").in_queue
    Job.objects.update(completed_at=time.time() - 200)
    grid.sweep()
    assert not grid.job("1.0").in_queue
