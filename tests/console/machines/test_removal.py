"""Removing a machine that is gone for good."""

import time

import pytest

from caraway.errors import Conflict
from console.overview import attention
from console.status import findings
from scheduler.execution import leases
from scheduler.execution.registration import Revoked, enrol, machines_of
from scheduler.models import Machine, PoolState, Run
from scheduler.negotiation import why
from tests.support.queue import running, submit


@pytest.fixture
def silent(grid):
    """The agent of "big", which has run job 1.0, and fell silent while it ran 1.1."""
    grid.join("small", cpus=1)
    agent = grid.join("big", cpus=8)
    submit(grid, 2, "request_cpus = 8")
    grid.negotiate()
    grid.finish("1.0")
    grid.negotiate()
    agent.session.close(said_goodbye=False)
    return grid.agents.pop("big")


@pytest.fixture
def remove(api_as, operator):
    return lambda name: api_as(operator)("POST", f"/machines/{name}/remove")


def end_leases():
    PoolState.objects.update(listening_at=time.time())
    Machine.objects.filter(connection="").update(lease_ends_at=1, renewed_at=1)
    leases.expire()


def test_a_removed_machine_leaves_the_lists_and_stays_in_the_history(grid, silent, remove, api, ada):
    end_leases()
    assert remove("big").json()["status"] == "removed"
    grid.configure("use FEATURE : StaticSlots")  # lays out every machine again
    grid.negotiate()
    assert [machine["name"] for machine in api.ok("GET", "/machines")["machines"]] == ["small"]
    assert [entry.title for entry in attention.entries(grid.owner) if "big" in entry.title] == []
    assert list(findings.machines()) == []
    assert why.explain(grid.owner, grid.job("1.1")).cause == "too_large"
    assert api.ok("GET", "/jobs/1.0/runs")["runs"][0]["host"].endswith("@big")
    assert "It was removed from the pool" in ada.get("/machines/big/").text


def test_its_jobs_stay_there_until_their_lease_ends(grid, silent, remove, client_of, operator):
    assert "1 job may still be running" in client_of(operator).get("/machines/big/remove/").text
    remove("big")
    grid.join("other", cpus=8)
    grid.negotiate()
    assert grid.job("1.1").run.machine.name == "big"
    with pytest.raises(Conflict, match="may still be running"):
        enrol("big")
    end_leases()
    grid.negotiate()
    assert grid.job("1.1").run.machine.name == "other"


def test_it_is_back_with_its_jobs_when_its_agent_connects(grid, silent, remove, api):
    remove("big")
    silent.connect()
    grid.agents["big"] = silent
    assert api.ok("GET", "/machines/big")["status"] == "online"
    submit(grid, 1, "request_cpus = 8")
    grid.negotiate()
    assert running() == ["1.1"]
    grid.finish("1.1")
    grid.negotiate()
    assert running() == ["2.0"]


def test_a_new_machine_may_take_its_name_and_then_its_token_is_revoked(grid, silent, remove):
    end_leases()
    remove("big")
    grid.join("big", cpus=16)
    grid.negotiate()
    assert running() == ["1.1"]
    assert Run.objects.filter(machine__name="big").count() == 3
    assert isinstance(machines_of([silent.secret])[0], Revoked)


def test_the_admin_site_gives_its_name_to_a_new_machine_once_its_leases_end(grid, silent, remove, site):
    remove("big")
    assert "may still be running" in site.post("machine/add/", name="big").text
    assert machines_of([silent.secret]) == [Machine.objects.get(name="big").id]
    end_leases()
    secret = site.post("machine/add/", name="big", file_system_domain="lab").context["secret"]
    new = Machine.objects.exclude_removed().get(name="big", file_system_domain="lab")
    assert (machines_of([secret]), new.runs.count()) == ([new.id], 2)
    assert isinstance(machines_of([silent.secret])[0], Revoked)


def test_a_connected_machine_is_not_removed(grid, remove):
    grid.join()
    assert remove("node1").status_code == 409
