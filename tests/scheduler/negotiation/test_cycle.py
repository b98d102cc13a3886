"""Whole cycles, against the database and pretend agents."""

import pytest

from caraway import protocol
from caraway.protocol.hold_codes import HoldCode
from scheduler.models import AutoCluster, Machine, NegotiationCycle, Reservation, Run, Submitter
from scheduler.negotiation import accountant, cycle
from scheduler.negotiation.cycle import run_cycle
from tests.support.fake_pool import LOCKING, SLEEPER
from tests.support.queue import running, submit
from tests.support.sql_statements import statements

pytestmark = pytest.mark.django_db


def test_jobs_start_by_priority_and_then_by_age_across_auto_clusters(grid):
    grid.join(cpus=5)
    submit(grid, 1, "request_memory = 256")
    submit(grid, 3, "request_memory = 512")
    submit(grid, 50, "request_memory = 256")
    submit(grid, 1, "priority = 5")
    grid.negotiate()
    assert running() == ["1.0", "2.0", "2.1", "2.2", "4.0"]


def test_an_idle_pool_and_a_full_one_are_left_unwritten(grid, clock):
    grid.join(cpus=1)
    run_cycle()
    with statements() as idle:
        run_cycle()
    assert len(idle) <= 8 + LOCKING
    submit(grid, 3)
    grid.negotiate()
    grid.negotiate()
    with statements() as full:
        run_cycle()
    written = [sql for sql in [*idle, *full] if not sql.startswith("SELECT")]
    assert [sql for sql in written if "auto_cluster" in sql or "cycle" in sql] == []


def test_a_cycle_is_recorded_with_its_matches_and_refusals(grid):
    grid.join(cpus=2)
    submit(grid, 5)
    submit(grid, 4, "request_cpus = 3")
    grid.negotiate()
    record = NegotiationCycle.objects.get()
    assert (record.matches, record.refusals) == (2, {"busy": 3, "too_large": 4})
    assert record.shares["<none>"] == {"quota": 2, "allotted": 2, "used": 2, "demand": 5}


def test_a_new_start_expression_sorts_waiting_jobs_afresh(grid):
    grid.configure("START = false")
    grid.join()
    grid.submit(f'{SLEEPER}+Project = "$(project)"\nqueue project in (ice, tides, ice)')
    grid.negotiate()
    grid.configure('START = Project == "tides"')
    grid.negotiate()
    assert running() == ["1.1"]


def test_an_agent_that_cannot_switch_accounts_gets_only_its_own(grid, outsider):
    grid.join()
    Machine.objects.update(accounts={"own": "ada", "can_switch": False})
    submit(grid, 1, by=outsider)
    submit(grid, 1)
    grid.negotiate()
    assert running() == ["2.0"]


def test_a_local_job_runs_on_its_access_point_without_a_slot(grid):
    machine = grid.join(cpus=1, is_access_point=True).machine
    submit(grid, 1)
    submit(grid, 2, "universe = local", "initialdir = /tmp", access_point=machine)
    grid.negotiate()
    assert running() == ["1.0", "2.0", "2.1"]
    assert grid.job("2.0").run.slot is None


def test_a_job_whose_limits_make_no_sense_is_held_and_the_rest_start(grid):
    grid.join()
    submit(grid, 2, '+ConcurrencyLimits = "solver:lots"')
    submit(grid, 1)
    grid.negotiate()
    assert running() == ["2.0"]
    job = grid.job("1.1")
    assert job.hold_code == HoldCode.JobPolicyUndefined
    assert "solver:lots" in job.hold_reason


@pytest.mark.parametrize("change", ["hold", "leave", "shrink"])
def test_what_changes_while_a_plan_is_made_is_not_overridden(grid, monkeypatch, change):
    agent = grid.join()
    submit(grid, 1, "request_cpus = 4")
    changes = {
        "hold": lambda: grid.act("hold", "1.0"),
        "leave": lambda: agent.session.record(protocol.Reports(items=[], leaving=True)),
        "shrink": lambda: grid.configure("NUM_CPUS = 2"),
    }
    negotiate = cycle.negotiate

    def interrupted(*arguments):
        plan = negotiate(*arguments)
        assert len(plan.matches) == 1
        changes[change]()
        return plan

    monkeypatch.setattr(cycle, "negotiate", interrupted)
    assert run_cycle() == 0
    assert running() == []


class TestHandOver:
    def test_a_slot_goes_to_the_next_job_with_no_cycle(self, grid):
        grid.join(cpus=1)
        submit(grid, 3)
        grid.negotiate()
        grid.finish("1.0")
        assert running() == ["1.1"]

    def test_a_permit_expires(self, grid):
        grid.join(cpus=1)
        submit(grid, 3)
        grid.negotiate()
        AutoCluster.objects.update(handover_until=1)
        grid.finish("1.0")
        assert running() == []

    def test_not_while_another_user_is_under_their_share(self, grid, outsider):
        grid.join(cpus=2)
        submit(grid, 9)
        grid.negotiate()
        submit(grid, 9, by=outsider)
        grid.negotiate()
        grid.finish("1.0")
        assert running() == ["1.1"]
        grid.negotiate()
        grid.finish("1.1")
        grid.finish("2.0")
        assert running() == ["1.2", "2.1"]

    def test_not_past_a_job_of_higher_priority(self, grid):
        grid.join(cpus=1)
        submit(grid, 3)
        grid.negotiate()
        submit(grid, 1, "priority = 1", "request_memory = 512")
        grid.negotiate()
        grid.finish("1.0")
        grid.negotiate()
        assert running() == ["2.0"]

    def test_not_beyond_a_limit_that_was_lowered(self, grid):
        grid.configure("SOLVER_LIMIT = 2")
        grid.join()
        submit(grid, 9, "concurrency_limits = solver")
        grid.negotiate()
        grid.configure("SOLVER_LIMIT = 1")
        grid.negotiate()
        assert running() == ["1.0", "1.1"]
        grid.finish("1.0")
        grid.negotiate()
        assert running() == ["1.1"]


def test_a_large_job_gets_a_machine_reserved_and_slots_there_are_not_handed_on(grid, outsider):
    grid.configure("RESERVATION_DELAY = 0")
    grid.join(cpus=2)
    submit(grid, 99)
    grid.negotiate()
    submit(grid, 1, "request_cpus = 2", by=outsider)
    grid.negotiate()
    assert not Reservation.objects.exists()
    for label in ("1.0", "1.1"):
        grid.finish(label)
        grid.negotiate()
    assert running() == ["1.2"]
    assert Reservation.objects.count() == 1
    grid.finish("1.2")
    grid.negotiate()
    assert running() == ["2.0"]
    assert not Reservation.objects.exists()


def test_a_preempted_job_is_told_why_and_its_slot_goes_to_the_job_that_the_machine_prefers(grid, outsider):
    grid.configure('RANK = TARGET.Owner == "bob"')
    grid.join(cpus=1)
    submit(grid, 2)
    grid.negotiate()
    submit(grid, 1, by=outsider)
    grid.negotiate()
    grid.negotiate()
    assert running() == ["2.0"]
    assert "RANK of node1" in grid.job("1.0").events.get(kind="evicted").reason


def test_usage_is_charged_by_weight_and_time_and_worsens_priority(grid, monkeypatch):
    grid.configure("PRIORITY_HALFLIFE = 60")
    grid.join(cpus=40)
    submit(grid, 1, "request_cpus = 40")
    grid.negotiate()
    began = Run.objects.get().created_at
    monkeypatch.setattr(accountant.time, "time", lambda: began + 60)
    run_cycle()
    assert Submitter.objects.get(user="ada").weighted_seconds == pytest.approx(2400)
    (row,) = accountant.priorities()
    assert (row.real, row.effective, row.in_use) == pytest.approx((20.25, 20250, 40))
