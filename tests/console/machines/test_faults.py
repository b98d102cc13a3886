"""Machines that are set aside, transfers that fail and logs that wait: who is told what."""

import time

import pytest

from caraway import protocol
from caraway.protocol import Blame, Ended, Ending, Failure, LogError, Progress, Usage
from console.machines.faults import describe_retry
from scheduler.execution import registration, run_files, slot_ads
from scheduler.execution.faults import Fault
from scheduler.execution.session import renew_all
from scheduler.files import agent_requests
from scheduler.negotiation.cycle import run_cycle
from tests.support.fake_pool import SLEEPER


def beat(agent, **news):
    renew_all([(agent.session, protocol.Heartbeat(sent=0, **news))])


def test_a_machine_whose_own_check_fails_is_set_aside_everywhere_until_it_passes(grid, ada, api):
    agent = grid.join()
    beat(agent, scratch_error="The <scratch> disk is full")
    grid.submit()
    grid.negotiate()
    for path in ("/", "/machines/node1/", "/jobs/1.0/"):
        assert "The &lt;scratch&gt; disk is full" in ada.get(path).text, path
    machine = api.ok("GET", "/machines/node1")
    assert (machine["status"], machine["faults"][0]["reason"]) == ("set_aside", "The <scratch> disk is full")
    assert slot_ads.query(slot_ads.slot_ads(), "", ["State", "Activity"]) == [
        ("slot1@node1", "Owner", "Broken")
    ]
    beat(agent)
    grid.negotiate()
    assert (grid.job("1.0").state_word, "set aside" in ada.get("/").text) == ("running", False)


def test_operators_see_why_an_agent_is_refused_until_it_joins(grid, ada, client_of, operator):
    agent = grid.join()
    agent.session.close(said_goodbye=False)
    registration.record_join_error(agent.machine.id, "it speaks protocol 1.")
    olga = client_of(operator)
    for path in ("/machines/node1/", "/status/"):
        assert "it speaks protocol 1." in olga.get(path).text, path
        assert "it speaks protocol 1." not in ada.get(path).text, path

    agent.connect()
    agent.session.close(said_goodbye=False)
    assert "is refused" not in olga.get("/machines/node1/").text


def test_the_last_moment_of_a_pause_is_told_as_a_time_to_come(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 100.0)
    assert describe_retry(Fault(reason="Broken", retry_at=100.5)) == "It will be tried again in 1 s."


def test_a_jobs_paths_are_shown_to_its_owner_and_operators_alone(grid, ada, client_of, outsider, operator):
    grid.join("bad", cpus=1)
    grid.submit()
    run_cycle()
    grid.agents["bad"].listen()
    grid.join("good")
    failure = Failure(reason="Cannot enter '/secret'", code=14, subcode=2, blame=Blame.UNSURE)
    grid.agents["bad"].report(Ended(run=grid.job("1.0").run_id, ending=Ending.FAILED, failure=failure))
    for _ in range(2):
        grid.negotiate()
    bob, olga = client_of(outsider), client_of(operator)
    assert ["/secret" in client.get("/").text for client in (ada, olga, bob)] == [True, True, False]
    assert "/secret" in olga.get("/machines/bad/").text
    for path in ("/machines/bad/", "/api/v1/machines/bad", "/status/"):
        assert "/secret" not in bob.get(path).text
    assert "set aside for ada" in bob.get("/machines/bad/").text
    olga.post("/machines/bad/on/")
    assert "set aside" not in ada.get("/").text


@pytest.mark.parametrize("stuck", [False, True])
def test_a_failing_transfer_is_shown_until_it_ends_and_its_job_keeps_its_result(grid, ada, api, stuck):
    agent = grid.join()
    grid.submit()
    grid.negotiate()
    agent.report(Progress(run=grid.job("1.0").run_id, usage=Usage(), transfer_error="HTTP 502", stuck=stuck))
    assert ["HTTP 502" in ada.get(path).text for path in ("/", "/jobs/1.0/")] == [True, True]
    assert "HTTP 502" in api.ok("GET", "/jobs/1.0")["warnings"][0]
    assert bool(api.ok("GET", "/machines/node1")["faults"]) == stuck
    grid.finish("1.0")
    job = api.ok("GET", "/jobs/1.0")
    assert (job["state"], job["warnings"], "TransferError" in job["attributes"]) == ("completed", [], False)


def test_a_job_says_that_its_files_wait_for_the_access_point(grid):
    home, far = grid.join("home", is_access_point=True), grid.join("far")
    text = f'{SLEEPER}should_transfer_files = YES\nrequirements = Machine == "far"\nqueue'
    grid.submit(text, access_point=home.machine)
    grid.negotiate()

    def error_as_polled():
        run_files.outcome(run_files.open_run(far.machine, run.id), agent_request)
        return grid.value("1.0", "TransferError")

    run = run_files.open_run(far.machine, grid.job("1.0").run_id)
    agent_request = agent_requests.send(
        home.machine.id, grid.owner, protocol.WriteFile(path="/a", text=""), run=run
    )
    home.session.close(said_goodbye=False)
    assert "the access point home is not connected" in error_as_polled()
    home.connect()
    assert error_as_polled() is None


def test_a_log_that_cannot_be_written_is_shown_to_its_owner(grid, ada, client_of, outsider):
    home = grid.join(is_access_point=True)
    grid.submit(f"{SLEEPER}log = /w/private.log\nqueue", access_point=home.machine)
    beat(home, log_errors=[LogError(account="ada", path="/w/private.log", error="Permission denied")])
    sentence = "/w/private.log cannot be written: Permission denied"
    assert [sentence in ada.get(path).text for path in ("/", "/jobs/1.0/")] == [True, True]
    bob = client_of(outsider)
    assert [path for path in ("/", "/machines/node1/") if "private.log" in bob.get(path).text] == []
    beat(home)
    assert sentence not in ada.get("/").text
