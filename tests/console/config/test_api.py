import pytest

from scheduler.config.export import all_knobs
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def call(api_as, admin):
    def send(method, path, body=None, by=admin):
        answer = api_as(by)(method.upper(), path, body)
        return answer.status_code, answer.json() if answer.content else None

    return send


def test_any_user_reads_a_knob_that_an_admin_sets(call, owner):
    assert call("get", "/config/priority_halflife", by=owner)[1]["value"] == "86400"
    assert call("put", "/config/SOLVER_LIMIT", {"value": "2 * 3"})[1]["diff"] == "+ SOLVER_LIMIT = 6"
    assert call("get", "/config/solver_limit", by=owner)[1]["value"] == "6"
    call("delete", "/config/SOLVER_LIMIT")
    assert call("get", "/config/SOLVER_LIMIT")[0] == 404


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("put", "/config/START", {"value": "false"}),
        ("delete", "/config/START", None),
        ("get", "/configuration", None),
        ("patch", "/configuration", {"knobs": {}, "dry_run": True}),
        ("post", "/configuration/import", {"text": ""}),
        ("get", "/configuration/changes", None),
        ("get", "/configuration/snapshots", None),
        ("post", "/configuration/snapshots", {"name": "x"}),
        ("delete", "/configuration/snapshots/1", None),
        ("post", "/configuration/snapshots/1/restore", {}),
    ],
)
def test_only_an_admin_changes_the_configuration_or_reads_all_of_it(call, operator, method, path, body):
    assert call(method, path, body, by=operator)[0] == 403


def test_a_value_cannot_set_a_second_knob(call):
    for value in ("x\nSTART = false", "x\rSTART = false", "x\n@end\nSTART = false"):
        assert call("put", "/config/NOTE", {"value": value})[0] == 200
        assert list(all_knobs()) == ["NOTE"]
    assert call("patch", "/configuration", {"knobs": {"A = 1\nB": "2"}})[0] == 400


def test_a_dry_run_gives_shares_and_effects_and_changes_nothing(call, grid):
    grid.join(cpus=8)
    grid.submit(f"{SLEEPER}accounting_group = ice\nqueue 8")
    grid.negotiate()
    text = "GROUP_NAMES = ice\nGROUP_QUOTA_ice = 3\nSYSTEM_PERIODIC_REMOVE = ProcId == 7\nLOG = /var/log"
    _, outcome = call("post", "/configuration/import", {"text": text, "dry_run": True})
    assert (outcome["ignored"], outcome["shares"][1]["share_after"]) == (["LOG"], 3)
    assert outcome["rule_effects"][0]["examples"] == [["1.7", "ada"]]
    assert all_knobs() == {}


def test_a_faulty_import_names_its_line(call):
    status, refusal = call("post", "/configuration/import", {"text": "\nNUM_CPUS = -1"})
    assert (status, refusal["line"]) == (400, 2)


def test_a_snapshot_is_restored_and_each_change_is_listed_newest_first(call):
    call("patch", "/configuration", {"knobs": {"A_LIMIT": "1"}})
    key = call("post", "/configuration/snapshots", {"name": "one"})[1]["id"]
    call("patch", "/configuration", {"knobs": {"A_LIMIT": None, "B_LIMIT": "2"}})
    call("post", f"/configuration/snapshots/{key}/restore", {})
    assert call("get", "/configuration")[1] == {"knobs": {"A_LIMIT": "1"}, "text": "A_LIMIT = 1\n"}
    _, first = call("get", "/configuration/changes?limit=2")
    _, rest = call("get", f"/configuration/changes?cursor={first['next']}")
    summaries = [change["summary"] for change in first["changes"] + rest["changes"]]
    assert summaries == ["Restored the snapshot one", "Set A_LIMIT, B_LIMIT", "Set A_LIMIT"]


def test_any_user_reads_groups_limits_cycles_and_usage(call, grid, outsider):
    grid.configure("SOLVER_LIMIT = 2")
    grid.join()
    grid.submit(f"{SLEEPER}concurrency_limits = solver\nqueue 3")
    grid.negotiate()
    assert call("get", "/groups", by=outsider)[1]["groups"][0]["used"] == 2
    assert call("get", "/limits", by=outsider)[1]["limits"][0]["holders"][0]["jobs"] == 2
    assert call("get", "/cycles", by=outsider)[1]["cycles"][0]["refusals"] == {"limit": 1}
    assert call("get", "/usage?since=0&until=9999999999", by=outsider)[1]["usage"][0]["user"] == "ada"
