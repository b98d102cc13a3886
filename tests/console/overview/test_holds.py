"""A Release button under Needs attention releases just the jobs that its line names."""

import pytest

from caraway import protocol
from caraway.protocol.hold_codes import HoldCode
from console.overview import attention
from scheduler.models import Job, Machine, State
from tests.support.queue import submit


def held():
    return {job.label for job in Job.objects.filter(state=State.HELD)}


@pytest.fixture
def holds(grid, outsider, operator):
    """For each line of an operator's, the jobs that it stands for."""
    submit(grid, 5)
    submit(grid, 2, by=outsider)
    submit(grid, 1, "hold = true")
    submit(grid, 1, "hold = true", by=outsider)
    grid.act("hold", "1.0", reason="not yet")
    grid.act("hold", "1.1", reason="blame (by user olga)")
    grid.act("hold", "1.2")
    for label in ("1.3", "1.4"):
        grid.act("hold", label, by=operator, reason="it floods the disk")
    for label in ("2.0", "2.1"):
        grid.act("hold", label, by=outsider)
    return {
        "3 jobs of ada held on request by ada": {"1.0", "1.1", "1.2"},
        "2 jobs of ada held on request by olga": {"1.3", "1.4"},
        "2 jobs of bob held on request": {"2.0", "2.1"},
        "1 job of ada submitted on hold": {"3.0"},
        "1 job of bob submitted on hold": {"4.0"},
    }


def test_each_button_releases_one_persons_holds_of_one_owners_jobs(holds, client_of, operator):
    entries = attention.entries(operator)
    assert {entry.title for entry in entries} == holds.keys()
    for entry in entries:
        before = held()
        client_of(operator).post(entry.action_url)
        assert before - held() == holds[entry.title]


def test_a_group_too_large_to_divide_still_spares_the_holds_of_others(holds, ada, owner, monkeypatch):
    monkeypatch.setattr("console.overview.holds.MOST_SPLIT", 4)
    before = held()
    ada.post(attention.entries(owner)[0].action_url)
    assert before - held() == {"1.3", "1.4"}


def test_only_jobs_that_are_held_after_failing_are_offered_a_rerun(grid, ada, owner):
    grid.join()
    submit(grid, 1, "hold = true")
    submit(grid, 2)
    grid.negotiate()
    failure = protocol.Failure(reason="no output", code=HoldCode.TransferOutputError, subcode=2)
    for label in ("2.0", "2.1"):
        grid.finish(label, ending=protocol.Ending.FAILED, failure=failure, duration=60)
    failed, on_hold = attention.entries(owner)
    assert (failed.link, failed.action, on_hold.link) == ("Rerun failed in #2", "Release", "")
    assert "This would run the 2 jobs that failed" in ada.get(failed.link_url).text


def test_a_newcomer_whose_jobs_no_machine_takes_is_told_before_they_submit(grid, outsider):
    grid.join()
    Machine.objects.update(accounts={"own": "ada", "can_switch": False})
    (entry,) = attention.entries(outsider)
    assert (entry.title, "no Unix account" in entry.detail) == ("No machine will run your jobs", True)
