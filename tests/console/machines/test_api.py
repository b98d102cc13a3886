import io
import shlex

import pytest
from django.core.management import call_command

from scheduler.execution.registration import machines_of
from scheduler.models import Machine
from tests.support.fake_pool import SLEEPER


def test_a_machine_says_what_is_in_use(grid, api):
    grid.join(cpus=4)
    grid.submit(f"{SLEEPER}request_cpus = 3\nrequest_memory = 1024\nqueue")
    grid.negotiate()
    found = api.ok("GET", "/machines/node1")
    facts = [found[name] for name in ("status", "jobs", "used_cpus", "cpus", "used_memory_mb")]
    assert facts == ["online", 1, 3, 4, 1024]
    rows = api.ok("POST", "/slots/query", {"constraint": 'State == "Claimed"', "columns": ["Cpus"]})["rows"]
    assert rows == [["slot1_1@node1", 3]]


def test_the_list_is_paged(grid, api):
    for name in "abc":
        grid.join(name)
    first = api.ok("GET", "/machines?limit=2")
    rest = api.ok("GET", f"/machines?limit=2&cursor={first['next']}")
    assert [machine["name"] for machine in first["machines"] + rest["machines"]] == ["a", "b", "c"]
    assert rest["next"] is None


def test_adding_a_machine_gives_the_command_that_joins_it(api_as, admin):
    api = api_as(admin)
    setting, *words = shlex.split(api.ok("POST", "/machines", {"name": "node9"})["command"])
    assert words == ["caraway", "agent", "--url", "http://testserver", "--allow-http"]
    token = setting.removeprefix("CARAWAY_AGENT_TOKEN=")
    assert machines_of([token]) == [Machine.objects.get(name="node9").id]
    assert api.ok("GET", "/machines/node9")["status"] == "new"
    api.refused(409, "POST", "/machines", {"name": "NODE9"})
    api.refused(400, "POST", "/machines", {"name": "a b"})


@pytest.mark.parametrize(("public", "url"), [
    pytest.param("https://pool.invalid", "https://pool.invalid", id="the public address"),
    pytest.param("", "http://127.0.0.1:8000", id="or else that of caraway up"),
])  # fmt: skip
def test_add_machine_prints_the_command_and_last_the_token(db, settings, monkeypatch, public, url):
    settings.PUBLIC_URL = public
    monkeypatch.setenv("CARAWAY_URL", "http://127.0.0.1:8000")
    call_command("add_machine", "node9", stdout=(output := io.StringIO()))
    token = output.getvalue().split()[-1]
    assert machines_of([token]) == [Machine.objects.get(name="node9").id]
    assert f"  CARAWAY_AGENT_TOKEN={token} caraway agent --url {url}\n" in output.getvalue()


def test_a_constraint_on_slots_is_not_counted_as_a_column(api):
    query = {"constraint": "Cpus > 0", "columns": ["Cpus"] * 200}
    assert api.ok("POST", "/slots/query", query)["rows"] == []
    assert "At most 200 columns" in api.refused(
        400, "POST", "/slots/query", query | {"columns": ["Cpus"] * 201}
    )
