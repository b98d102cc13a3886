"""A run is judged by when it ended, and not by when the server heard of it."""

import pytest

from caraway.protocol import Ended, Ending, Progress, Started, Usage
from scheduler.execution import leases
from scheduler.execution.user_logs import whole_log
from scheduler.models import Event, Run, State
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import drains
from scheduler.policy import periodic
from scheduler.policy.verdicts import Site
from tests.support.agent_reports import let_time_pass
from tests.support.fake_pool import SLEEPER

TIME_LIMITS = {
    "allowed_execute_duration = 30": State.HELD,
    "allowed_job_duration = 30": State.HELD,
    "periodic_hold = ServerTime - JobCurrentStartDate > 30": State.HELD,
    "+Late = ServerTime - EnteredCurrentStatus > 30\nperiodic_remove = JobStatus == 2 && Late": State.REMOVED,
    "periodic_vacate = ServerTime - JobCurrentStartDate > 30": State.IDLE,
}
INTERRUPTIONS = {
    "hold": lambda grid: grid.act("hold", "1.0"),
    "hold and release": lambda grid: (grid.act("hold", "1.0"), grid.act("release", "1.0")),
    "vacate": lambda grid: grid.act("vacate", "1.0"),
    "fast vacate": lambda grid: grid.act("vacate", "1.0", fast=True),
    "drain": lambda grid: drains.drain(grid.admin, "node1", "quick"),
}


def start(grid, *lines):
    """The agent, and the id of its run."""
    agent = grid.join()
    grid.submit("\n".join([SLEEPER, *lines, "queue"]))
    grid.negotiate()
    return agent, grid.job("1.0").run_id


def exit_of(run, code=3, **details):
    return Ended(run=run, ending=Ending.EXITED, exit_code=code, **{"duration": 0} | details)


def sweep_unanswered(clock, seconds):
    for _ in range(seconds // 10):
        clock.move(10.1)
        periodic.sweep(Site.load())


def lose(seconds=1300):
    let_time_pass(seconds, heard=True)
    leases.expire()


def result(grid):
    job = grid.job("1.0")
    return job.state, job.exit_code, job.starts, job.completions


@pytest.mark.parametrize("limit", TIME_LIMITS)
@pytest.mark.parametrize("delay", ["age", "transfer_seconds"])
def test_a_job_that_ended_within_its_limit_unheard_completes(grid, clock, limit, delay):
    agent, run = start(grid, limit)
    sweep_unanswered(clock, 100)
    agent.report(Progress(run=run, usage=Usage(user_cpu=1), unasked=True))  # on its way since before the cut
    agent.report(exit_of(run, duration=20, **{delay: 81}))
    assert result(grid) == (State.COMPLETED, 3, 1, 1)
    assert grid.value("1.0", "RemoteWallClockTime") == 20
    assert grid.job("1.0").completed_at - grid.job("1.0").started_at == pytest.approx(20, abs=0.1)
    assert [event.kind for event in grid.job("1.0").events.order_by("id")] == [
        "matched",
        "started",
        "completed",
    ]


@pytest.mark.parametrize(("limit", "state"), TIME_LIMITS.items())
def test_a_limit_acts_once_the_agent_says_that_the_job_still_runs(grid, clock, limit, state):
    agent, run = start(grid, limit)
    sweep_unanswered(clock, 100)
    agent.connect()
    assert agent.listen().check == [run]
    agent.answer_checks()
    assert grid.job("1.0").state == state
    assert Event.objects.latest("id").actor == "policy"


@pytest.mark.parametrize(("limit", "state"), TIME_LIMITS.items())
def test_a_job_that_ran_past_its_limit_unheard_does_not_escape_it(grid, clock, limit, state):
    agent, run = start(grid, limit)
    sweep_unanswered(clock, 100)
    agent.report(exit_of(run, duration=80, age=21))
    assert grid.job("1.0").state == (State.COMPLETED if state == State.IDLE else state)


def test_a_job_that_overran_until_its_lease_killed_it_is_held_and_not_run_again(grid, clock):
    agent, run = start(grid, "allowed_execute_duration = 30")
    sweep_unanswered(clock, 100)
    agent.report(Ended(run=run, ending=Ending.LOST, duration=100))
    assert grid.job("1.0").state == State.HELD


def test_an_exit_rule_sees_how_long_the_job_ran(grid, clock):
    agent, run = start(grid, "on_exit_hold = ServerTime - JobCurrentStartDate > 30")
    clock.move(100)
    agent.report(exit_of(run, duration=20, age=80))
    assert grid.job("1.0").state == State.COMPLETED


@pytest.mark.parametrize("interruption", INTERRUPTIONS)
def test_a_job_that_had_ended_when_it_was_told_to_stop_keeps_its_result(grid, interruption):
    agent, run = start(grid)
    INTERRUPTIONS[interruption](grid)
    assert agent.listen().discard == []
    agent.report(exit_of(run))
    grid.negotiate()
    assert result(grid) == (State.COMPLETED, 3, 1, 1)


def test_the_log_of_a_hold_that_came_too_late_ends_with_the_result(grid):
    agent, run = start(grid, "log = job.log")
    grid.act("hold", "1.0")
    agent.report(exit_of(run))
    entries = whole_log(grid.job("1.0"))[1].split("...\n")
    assert [entry[:3] for entry in entries if entry] == ["000", "001", "004", "012", "013", "005"]


@pytest.mark.parametrize("rule", ["max_retries = 2", "on_exit_hold = ExitCode != 0"])
def test_a_users_hold_outlasts_a_result_that_is_not_final(grid, rule):
    agent, run = start(grid, rule)
    grid.act("hold", "1.0")
    agent.report(exit_of(run))
    assert result(grid) == (State.HELD, 3, 1, 1) and grid.job("1.0").hold_code == 1


def test_a_removed_job_stays_removed_and_its_files_are_not_wanted(grid):
    agent, run = start(grid)
    grid.act("hold", "1.0")
    agent.listen()
    grid.act("remove", "1.0")
    assert agent.listen().discard == [run]
    agent.report(exit_of(run))
    assert grid.job("1.0").state == State.REMOVED


@pytest.mark.parametrize("held", [False, True])
def test_a_result_counts_after_the_lease_as_the_agent_joins(grid, held):
    agent, run = start(grid)
    if held:
        grid.act("hold", "1.0")
    lose()
    agent.connect(results=[exit_of(run)])
    agent.report(exit_of(run))
    assert result(grid) == (State.COMPLETED, 3, 1, 1)


def test_a_result_counts_after_the_lease_on_the_connection_that_was_given_up(grid):
    agent, run = start(grid)
    lose()
    agent.report(exit_of(run))
    assert result(grid) == (State.COMPLETED, 3, 1, 1)


def test_a_finished_run_gets_to_send_its_files_after_the_lease(grid):
    agent, run = start(grid)
    lose()
    agent.connect(sending=[Started(run=run)])
    assert agent.session.welcome.given_up == []
    grid.join("node2")
    grid.agents.pop("node1")
    grid.negotiate()
    assert [it.id for it in Run.objects.unended()] == [run]
    agent.report(exit_of(run))
    assert result(grid) == (State.COMPLETED, 3, 1, 1)


def test_the_log_shows_no_job_as_running_whose_late_files_never_came(grid):
    agent = grid.join()
    grid.submit(f"{SLEEPER}\nlog = job.log\nqueue")
    run_cycle()  # and the agent is cut off before it reports the start
    run = grid.job("1.0").run_id
    lose()
    agent.connect(sending=[Started(run=run)])
    agent.report(Ended(run=run, ending=Ending.LOST, duration=1))
    job = grid.job("1.0")
    assert (job.state, job.starts) == (State.IDLE, 1)
    assert "Job submitted" in whole_log(job)[1]
    assert "Job executing" not in whole_log(job)[1]


@pytest.mark.parametrize("later_run", ["running", "ended"])
def test_a_result_is_void_once_another_run_has_begun(grid, later_run):
    agent, run = start(grid)
    lose()
    del grid.agents["node1"]
    other = grid.join("node2")
    grid.negotiate()
    if later_run == "ended":
        grid.act("vacate", "1.0")
        other.obey()
    agent.connect(results=[exit_of(run)], sending=[Started(run=run)])
    agent.report(exit_of(run))
    assert agent.session.welcome.given_up == [run] and grid.job("1.0").completions == 0


def test_no_other_machine_can_give_a_late_result(grid):
    _, run = start(grid)
    lose()
    grid.join("node2").connect(results=[exit_of(run)], sending=[Started(run=run)])
    assert (grid.job("1.0").state, grid.job("1.0").run) == (State.IDLE, None)
