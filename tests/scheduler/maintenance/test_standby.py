"""A pool that has just been restored from a copy."""

import time

import pytest
from django.test import Client

from caraway import protocol
from caraway.errors import Conflict
from caraway.protocol.hold_codes import HoldCode
from console.status import doctor
from scheduler import standby
from scheduler.accounts import usage
from scheduler.config import identity
from scheduler.execution import leases
from scheduler.files import agent_requests, spool_mark
from scheduler.maintenance import spool_check
from scheduler.models import AgentRequest, Event, Run, SiteRule, State, Submitter
from scheduler.negotiation.cycle import run_cycle
from tests.support.agent_reports import exits, let_time_pass
from tests.support.commands import chain
from tests.support.fake_pool import SLEEPER

DAY = 86400


def restore(age=0):
    """What `caraway restore` does once the tables are filled."""
    spool_mark.write(spool_mark.SpoolMark(restored_from=time.time() - age))
    spool_check.pair()


def fates(grid, count):
    jobs = [grid.job(f"1.{proc}") for proc in range(count)]
    return ["doubted" if job.hold_code == HoldCode.PoolRestored else State(job.state).word for job in jobs]


@pytest.fixture
def agent(grid):
    """It runs 1.0 to 1.2, and 1.3 waits."""
    agent = grid.join(cpus=3)
    grid.submit(f"{SLEEPER}queue 4")
    grid.negotiate()
    return agent


def test_only_jobs_that_an_agent_vouches_for_go_on(grid, agent):
    _, going, ended = agent.runs
    restore()
    agent.connect(runs=[going, ended])
    agent.report(*exits([ended]))
    standby.end("root", release=False)
    grid.negotiate()
    assert fates(grid, 4) == ["doubted", "running", "completed", "doubted"]
    assert not Event.objects.filter(kind=Event.Kind.HELD, logged_by__isnull=False).exists()


def test_a_run_that_was_not_known_to_have_begun_is_not_sent_again(grid):
    agent = grid.join()
    grid.submit()
    run_cycle()
    restore()
    agent.connect(runs=[])
    assert (agent.listen().start, fates(grid, 1)) == ([], ["doubted"])


def test_the_jobs_of_a_machine_that_never_returns_are_held(grid, agent):
    restore()
    let_time_pass(5000, heard=True)
    leases.expire()
    assert fates(grid, 4) == ["doubted"] * 4


def test_a_run_that_is_lost_after_its_agent_vouched_for_it_is_requeued(grid, agent):
    restore()
    agent.connect()
    agent.connect(runs=[])
    assert fates(grid, 3) == ["idle"] * 3


def test_an_admin_who_knows_that_nothing_ran_releases_them_all(grid, agent):
    restore()
    standby.end("root", release=True)
    agent.connect(runs=[])
    assert fates(grid, 4) == ["idle"] * 4


def test_no_policy_releases_or_removes_a_job_that_may_have_run(grid):
    grid.submit(f"{SLEEPER}periodic_release = true\nperiodic_remove = JobStatus == 5\nqueue")
    restore()
    grid.sweep()
    assert fates(grid, 1) == ["doubted"]


def test_a_dag_submits_no_node_that_the_original_may_have(flow):
    flow.accept(chain("a b"))
    restore()
    flow.settle()
    assert flow.submitted() == []
    standby.end("root", release=True)
    flow.grid.agents["node1"].connect()
    flow.settle()
    assert flow.running() == ["a"]


@pytest.mark.parametrize("rule", ["own", "site's"])
def test_no_policy_releases_a_job_that_was_held_in_the_backup(grid, rule):
    own = "periodic_release = (NumHolds ?: 0) == 0\n" * (rule == "own")
    grid.submit(f"{SLEEPER}hold = true\n{own}queue")
    if rule == "site's":
        SiteRule.objects.create(kind=SiteRule.Kind.RELEASE, name="again", expression="(NumHolds ?: 0) == 0")
    restore()
    grid.sweep()
    assert fates(grid, 1) == ["doubted"]
    standby.end("root", release=True)
    assert grid.job("1.0").hold_code == HoldCode.SubmittedOnHold
    grid.sweep()
    assert fates(grid, 1) == ["idle"]


def test_a_hold_that_no_policy_can_lift_stays_as_it_was(grid):
    grid.submit(f"{SLEEPER}hold = true\nperiodic_remove = NumHolds > 5\nqueue")
    restore()
    assert grid.job("1.0").hold_code == HoldCode.SubmittedOnHold


def test_a_script_that_may_have_run_is_neither_stopped_nor_begun_until_its_dag_is_released(flow):
    flow.submit(f"{chain('a')}\nSCRIPT PRE a /bin/true")
    script = AgentRequest.objects.get(answer__isnull=True)
    restore()
    feed = agent_requests.Feed(script.machine_id)
    assert (feed.next_message(), feed.next_message()) == (
        protocol.AgentRequests(new=[], open=[script.id]),
        None,
    )
    standby.end("root", release=True)
    assert ([it.id for it in feed.next_message().new], feed.next_message()) == ([script.id], None)


def test_the_backups_age_is_not_charged(grid, clock):
    agent = grid.join(cpus=1)
    grid.submit()
    grid.negotiate()
    clock.move(60)
    run_cycle()
    clock.move(DAY)
    restore(age=DAY)
    for step in (lambda: None, lambda: agent.connect(runs=[])):  # before and after its machine is heard
        clock.move(600)
        step()
        run_cycle()
        usage.roll_up()
        assert Submitter.objects.get().weighted_seconds == pytest.approx(60, abs=1)
        assert sum(total.core_hours for total in usage.report(0, time.time() + DAY)) < 61 / 3600
    assert grid.job("1.0").wall_seconds == pytest.approx(60, abs=1)


def test_runs_begun_since_the_copy_are_left_alone_until_an_admin_takes_over(grid, agent):
    later = max(agent.runs) + 1
    restore()
    with pytest.raises(Conflict, match="restored copy"):
        agent.connect(runs=[*agent.runs, later])
    caller = Client(headers={"Authorization": f"Bearer {agent.secret}"})
    path = f"{protocol.PATH}/runs/{later}/earlier-work"
    assert caller.get(path).status_code == 503

    standby.end("root", release=False)
    agent.connect(runs=[*agent.runs, later])
    assert (agent.session.welcome.given_up, caller.get(path).status_code) == ([later], 410)


def test_an_agent_that_remembers_later_runs_shows_the_database_to_be_a_copy(grid, agent):
    newest = max(agent.runs)
    agent.connect(pool=identity.pool_id(), newest_run=newest)
    assert not standby.reason()
    agent.connect(pool=identity.pool_id(), newest_run=newest + 5)
    assert "later runs" in standby.reason() and fates(grid, 4) == ["running"] * 3 + ["doubted"]

    grid.finish("1.0")
    grid.submit()
    grid.negotiate()
    assert Run.objects.latest("id").id > newest + 5


def test_a_copy_says_so_until_an_admin_takes_over_in_the_admin_site(grid, agent, monkeypatch):
    monkeypatch.setattr(doctor, "_database", lambda: iter(()))  # SQLite's is in memory

    def shown():
        findings = [finding.problem for _, found in doctor.examine() for finding in found]
        texts = [browser.get("/").text, browser.get("/status/").text, *findings]
        return sum("restored from a backup" in text for text in texts)

    restore()
    browser = Client()
    browser.force_login(grid.admin)
    assert shown() == 3
    assert "1 held so far" in browser.get("/admin/take-over/").text
    assert "stay held: 1." in browser.post("/admin/take-over/", {"jobs": "keep"}, follow=True).text
    assert shown() == 0
    assert "the pool already" in browser.post("/admin/take-over/", follow=True).text
