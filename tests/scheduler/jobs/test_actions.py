import pytest

from caraway import protocol
from caraway.errors import BadInput, Conflict, NotAllowed
from scheduler.jobs import queries
from scheduler.jobs.selection import Selection
from scheduler.models import Job, Run, State
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import actions
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def running(grid):
    agent = grid.join(cpus=1)
    grid.submit()
    grid.negotiate()
    return agent


def test_a_held_job_keeps_its_slot_until_its_processes_are_gone(grid, running):
    (run,) = running.runs
    grid.act("hold", "1.0", reason="wrong data")
    grid.act("release", "1.0")
    run_cycle()
    assert running.listen() == protocol.Orders(stop=[run])
    assert (grid.job("1.0").state, Run.objects.count()) == (State.IDLE, 1)

    grid.negotiate()
    assert grid.job("1.0").state == State.RUNNING and list(running.runs) != [run]


@pytest.mark.parametrize("way_out", ["release", "remove"])
def test_a_job_that_is_no_longer_held_keeps_its_last_hold_reason(grid, running, way_out):
    grid.act("hold", "1.0", reason="wrong data", subcode=7)
    grid.act(way_out, "1.0")
    names = ("HoldReason", "LastHoldReason", "LastHoldReasonCode", "LastHoldReasonSubCode")
    assert [grid.value("1.0", name) for name in names] == [None, "wrong data (by user ada)", 1, 7]


def test_a_removed_job_reaches_history_once_its_run_has_ended(grid, running):
    assert grid.act("remove", "1.0").left_at is None
    running.obey()
    assert grid.job("1.0").left_at is not None
    with pytest.raises(Conflict):
        grid.act("release", "1.0")


def test_a_job_that_exits_before_its_hold_reaches_the_agent_completes(grid, running):
    grid.act("hold", "1.0")
    grid.finish("1.0")
    assert grid.job("1.0").state == State.COMPLETED


def test_suspend_and_continue_reach_the_agent(grid, running):
    (run,) = running.runs
    grid.act("suspend", "1.0")
    assert running.listen().suspend == [run]
    grid.act("continue", "1.0")
    assert running.listen().resume == [run]


def test_only_the_owner_and_operators_control_a_job(grid, outsider, operator):
    grid.submit()
    with pytest.raises(NotAllowed):
        grid.act("hold", "1.0", by=outsider)
    assert grid.act("hold", "1.0", by=operator).state == State.HELD


def test_a_bulk_action_says_why_it_left_jobs_alone(grid, outsider):
    grid.submit(f"{SLEEPER}queue 3")
    grid.submit(by=outsider)
    grid.act("hold", "1.0")
    outcome = actions.act(grid.owner, actions.Request(actions.Action.HOLD), Selection())
    assert (outcome.matched, outcome.changed) == (4, 2)
    assert outcome.skipped == {"Cannot hold a job that is held.": 1, actions.NOT_YOURS: 1}


@pytest.mark.parametrize("name", ["Owner", "jobstatus", "ClusterId", "HoldReason"])
def test_an_attribute_that_caraway_maintains_cannot_be_edited(grid, name):
    grid.submit()
    with pytest.raises(BadInput, match="cannot be edited"):
        grid.act("edit", "1.0", attributes={name: "1"})


def test_constraints_and_columns_see_only_the_summary_of_another_users_job(grid, outsider):
    grid.submit(f'{SLEEPER}+Secret = "tides"\nqueue')
    probe = Selection(constraint='Secret == "tides"')
    assert len(queries.page(grid.owner, probe, ["Owner"])[0]) == 1
    assert queries.page(outsider, probe, ["Owner"])[0] == []
    assert queries.page(outsider, Selection(), ["Owner", "Secret", "Cmd"])[0][0][1:] == ("ada", None, None)


def test_a_user_can_take_over_a_policys_hold_so_that_no_rule_releases_it(grid):
    grid.submit("executable = /bin/true\nhold = true\nperiodic_release = true\nqueue")
    grid.act("hold", "1.0", reason="mine now", take_over=True)
    grid.sweep()
    assert (grid.value("1.0", "HoldReasonCode"), grid.value("1.0", "LastHoldReasonCode")) == (1, 15)
    with pytest.raises(Conflict, match="held"):
        grid.act("hold", "1.0", take_over=True)


def test_a_large_edit_is_written_in_smaller_transactions(grid, monkeypatch):
    loaded, load = [], actions._load
    monkeypatch.setattr(actions, "_load", lambda *arguments: loaded.append(arguments[1]) or load(*arguments))
    grid.submit(f"{SLEEPER}queue 30")
    request = actions.Request(actions.Action.EDIT, attributes={"Notes": f'"{"x" * 200_000}"'})
    keys = list(Job.objects.values_list("id", flat=True))
    outcome = actions.act_on_keys(grid.owner, request, keys)
    assert max(map(len, loaded)) <= 10 and outcome.changed == 30
