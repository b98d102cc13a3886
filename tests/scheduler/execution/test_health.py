"""A machine takes jobs only while its admin's health check passes."""

import pytest

from caraway import protocol
from scheduler.execution import faults
from scheduler.execution.session import renew_all
from scheduler.execution.slot_ads import slot_ads
from scheduler.models import Machine, State
from scheduler.operations import drains

UNANSWERED = ["Its health check has not answered yet"]


@pytest.fixture
def agent(grid):
    grid.configure("HEALTH_CHECK = /site/check")
    return grid.join()


def answer(agent, error="", command="/site/check", **fields):
    heartbeat = protocol.Heartbeat(sent=0, health=protocol.Health(command=command, error=error), **fields)
    renew_all([(agent.session, heartbeat)])


def reasons():
    return [fault.reason for fault in faults.faults_of(Machine.objects.get())]


def test_a_job_waits_until_the_check_passes(grid, agent):
    grid.submit()
    grid.negotiate()
    assert (grid.job("1.0").state, reasons()) == (State.IDLE, UNANSWERED)
    answer(agent, "exited with code 1: no /data")
    grid.negotiate()
    assert grid.job("1.0").state == State.IDLE
    (ad,) = slot_ads()
    assert ad["Activity"] == '"Broken"'
    assert "Its health check exited with code 1: no /data" in ad["SlotBrokenReason"]
    answer(agent)
    grid.negotiate()
    assert (grid.job("1.0").state, reasons()) == (State.RUNNING, [])


def test_a_running_job_goes_on_when_the_check_fails(grid, agent):
    answer(agent)
    grid.submit()
    grid.negotiate()
    answer(agent, "exited with code 1")
    grid.negotiate()
    assert grid.job("1.0").state == State.RUNNING


def test_the_reason_is_the_last_answer_and_a_broken_scratch_space_comes_first(agent):
    answer(agent, "exited with code 1")
    answer(agent, "exited with code 2", scratch_error="The disk is full")
    assert reasons() == ["The disk is full"]
    answer(agent, "exited with code 2")
    assert reasons() == ["Its health check exited with code 2"]


def test_a_new_agent_must_pass_again_and_a_new_connection_need_not(agent):
    answer(agent)
    agent.connect()
    assert reasons() == []
    agent.connect(just_started=True)
    assert reasons() == UNANSWERED


def test_an_answer_counts_only_for_the_command_that_gave_it(grid, agent):
    answer(agent)
    grid.configure("HEALTH_CHECK_INTERVAL = 5")
    assert reasons() == []
    grid.configure("HEALTH_CHECK = /site/stricter")
    assert reasons() == UNANSWERED
    answer(agent)
    assert reasons() == UNANSWERED


def test_turning_it_on_does_not_overrule_the_check_and_removing_the_check_does(grid, agent):
    answer(agent, "exited with code 1")
    drains.turn_on(grid.admin, "node1")
    assert reasons() == ["Its health check exited with code 1"]
    grid.configure("HEALTH_CHECK =")
    assert reasons() == []
