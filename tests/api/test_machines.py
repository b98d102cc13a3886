import shlex

from scheduler.machines.joining import machines_of
from scheduler.models import Machine
from tests.cast import SLEEPER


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
    words = shlex.split(api.ok("POST", "/machines", {"name": "node9"})["command"])
    assert words[:4] == ["caraway", "agent", "--url", "http://testserver"]
    assert machines_of([words[words.index("--token") + 1]]) == [Machine.objects.get(name="node9").id]
    assert api.ok("GET", "/machines/node9")["status"] == "new"
    api.refused(409, "POST", "/machines", {"name": "NODE9"})
    api.refused(400, "POST", "/machines", {"name": "a b"})
