"""One user's odd value must not stop a report, a sweep or a cycle, all of which other users wait for."""

import pytest

from caraway import protocol
from caraway.errors import BadInput
from scheduler import signals, tasks
from scheduler.models import Job, State
from scheduler.operations import drains
from scheduler.policy import deadlines
from tests.support.fake_pool import SLEEPER


@pytest.mark.parametrize("counter", ["NumJobStarts", "NumJobCompletions", "NumHolds", "NumSystemHolds"])
def test_an_edited_counter_has_room_to_go_on_counting(grid, counter):
    grid.join()
    grid.submit(f"{SLEEPER}on_exit_hold = true\nqueue")
    with pytest.raises(BadInput, match="from 0 to 1,000,000,000"):
        grid.act("edit", "1.0", attributes={counter: str(2**31 - 1)})
    grid.act("edit", "1.0", attributes={counter: str(10**9)})
    grid.negotiate()
    grid.finish("1.0")
    assert grid.value("1.0", counter) == 10**9 + (counter != "NumSystemHolds")


def test_an_exit_is_recorded_though_its_policy_gives_a_list_that_is_not_text(grid):
    grid.join()
    grid.submit(f'{SLEEPER}+Cut = "é"\non_exit_hold = split(substr(Cut, 1))\nqueue')
    grid.negotiate()
    grid.finish("1.0")
    assert grid.job("1.0").state == State.COMPLETED


def test_a_name_too_long_for_the_accounts_index_is_refused(grid):
    with pytest.raises(BadInput, match="at most 400 characters"):
        grid.submit(f'{SLEEPER}+AccountingGroup = "{"x" * 3000}.ada"\nqueue')


def test_an_expression_cannot_multiply_a_reason_that_the_job_is_given_later(grid):
    squared = 'replaceall(".", HoldReason, HoldReason)'
    with pytest.raises(BadInput, match="could build a value"):
        grid.submit(f'{SLEEPER}periodic_release = replaceall(".", {squared}, HoldReason) == ""\nqueue')
    grid.submit(f"{SLEEPER}periodic_release = {' || '.join(['''regexp('a', HoldReason)'''] * 20)}\nqueue")


def test_an_expression_cannot_multiply_a_short_value_that_is_edited_in_later(grid):
    """An edit to a short constant is not checked, so the expression is refused while Word has no value."""
    nested = "join(Word, split(join(Word, split(join(Word, split(join(Word, split(Word))))))))"
    with pytest.raises(BadInput, match="could build a value"):
        grid.submit(f"{SLEEPER}periodic_hold = size({nested}) < 0\nqueue")


@pytest.mark.parametrize("request_memory", ['real("INF")', 'real("NaN")'])
def test_a_request_that_is_no_number_does_not_escape_the_memory_limit(grid, request_memory):
    grid.configure("use POLICY : Hold_If_Memory_Exceeded")
    grid.join()
    grid.submit()
    grid.negotiate()
    Job.objects.update(attributes={"RequestMemory": request_memory})  # as release 0.1.0 let an edit set it
    grid.finish("1.0", ending=protocol.Ending.OUT_OF_MEMORY, usage=protocol.Usage(peak_memory_kb=2 << 20))
    assert grid.job("1.0").hold_code == 34


def test_a_negative_vacate_time_does_not_put_off_an_eviction(grid, operator):
    grid.join()
    grid.submit(f"{SLEEPER}+JobMaxVacateTime = -1000000\nqueue")
    grid.negotiate()
    drains.drain(operator, "node1")
    grid.negotiate()
    assert grid.job("1.0").state == State.IDLE


def test_a_step_of_the_sweep_that_fails_does_not_stop_the_next(grid, monkeypatch, caplog):
    woken = []
    monkeypatch.setattr(deadlines, "hold_late_jobs", lambda: 1 / 0)
    monkeypatch.setattr(signals, "wake", woken.append)
    tasks.sweep()
    assert signals.NEGOTIATE in woken and "ZeroDivisionError" in caplog.text
