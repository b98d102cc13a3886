import pytest

from console.jobs import search as job_search
from scheduler.jobs import queries
from scheduler.models import Job
from tests.support.fake_pool import SLEEPER


def test_hold_release_and_remove_answer_with_the_job_or_with_409(grid, api):
    grid.submit()
    held = api.ok("POST", "/jobs/1.0/hold", {"reason": "wrong input"})
    assert (held["id"], held["state"], held["attributes"]["JobStatus"]) == ("1.0", "held", 5)
    assert held["attributes"]["HoldReason"].startswith("wrong input")
    api.refused(409, "POST", "/jobs/1.0/hold", {})
    assert api.ok("POST", "/jobs/1.0/release")["state"] == "idle"
    api.refused(409, "POST", "/jobs/1.0/release")
    api.ok("POST", "/jobs/1.0/remove")
    assert api.ok("GET", "/jobs/1.0")["state"] == "removed"


@pytest.mark.parametrize("step_seconds", [0, 60])
def test_a_search_gives_each_match_once_in_the_order_asked_for(grid, api, monkeypatch, step_seconds):
    monkeypatch.setattr(job_search, "STEP_SECONDS", step_seconds)
    monkeypatch.setattr(queries, "BATCH", 40)
    grid.submit(f"{SLEEPER}+Size = $(Process) * 7 % 120\nqueue 120", name="Tides")
    grid.submit(f"{SLEEPER}+Size = 500\nqueue", name="winds")
    search, sizes = {"text": "tide", "sort": "-Size", "columns": ["Size"]}, []
    while search.get("cursor", "") is not None:
        page = api.ok("POST", "/jobs/search", search)
        sizes += [size for _, size in page["rows"]]
        search["cursor"] = page["next"]
    assert sizes == list(range(119, -1, -1))
    api.refused(400, "POST", "/jobs/search", {"text": "tide", "cursor": "scan=done"})


@pytest.mark.parametrize(("search", "found"), [
    ({"state": "completed"}, ["1.1", "1.0"]),
    ({"state": "completed", "text": "sleep"}, ["1.1", "1.0"]),
    ({"state": "failed"}, ["1.1"]),
    ({"constraint": 'ShownState == "completed"'}, ["1.0"]),
])  # fmt: skip
def test_a_search_takes_failed_jobs_as_completed_as_the_totals_do(busy, api, search, found):
    assert api.ok("GET", "/submissions/1")["totals"]["completed"] == 2
    assert [label for (label,) in api.ok("POST", "/jobs/search", search)["rows"]] == found


def test_a_running_job_can_be_suspended_continued_and_vacated(grid, api):
    grid.join()
    grid.submit()
    grid.negotiate()
    states = [api.ok("POST", f"/jobs/1.0/{action}")["state"] for action in ("suspend", "continue", "vacate")]
    assert states == ["suspended", "running", "idle"]
    (run,) = api.ok("GET", "/jobs/1.0/runs")["runs"]
    assert run["host"] == "slot1_1@node1"


def test_attributes_and_priority_can_be_changed(grid, api):
    grid.submit()
    api.ok("POST", "/jobs/1.0/edit", {"attributes": {"Note": '"checked"', "Twice": "JobPrio * 2"}})
    attributes = api.ok("POST", "/jobs/1.0/priority", {"add": 4})["attributes"]
    assert [attributes[name] for name in ("Note", "JobPrio", "Twice")] == [
        "checked",
        4,
        {"expr": "JobPrio * 2"},
    ]


def test_values_that_json_lacks_are_not_mistaken_for_undefined(grid, api):
    grid.submit()
    (row,) = api.ok("POST", "/jobs/query", {"columns": ["Nothing", "1/0", 'real("INF")', "0.5"]})["rows"]
    assert row == ["1.0", None, {"expr": "error"}, {"expr": 'real("INF")'}, 0.5]


def test_a_query_is_paged_without_gaps_or_repeats(grid, api):
    grid.submit(f"{SLEEPER}queue 20")
    query, found = {"constraint": "ProcId % 3 == 0", "columns": ["ProcId"], "limit": 3}, []
    while query.get("cursor", "") is not None:
        page = api.ok("POST", "/jobs/query", query)
        found += [proc for _, proc in page["rows"]]
        query["cursor"] = page["next"]
    assert found == list(range(0, 20, 3))


def test_a_query_sees_only_the_summary_of_anothers_job(grid, api_as, outsider):
    grid.submit(f'{SLEEPER}+Secret = "plan"\nqueue')
    other = api_as(outsider)
    assert other.ok("POST", "/jobs/query", {"columns": ["Owner", "Secret"]})["rows"] == [["1.0", "ada", None]]
    assert other.ok("POST", "/jobs/totals", {"constraint": 'Secret == "plan"'})["idle"] == 0
    assert "plan" not in str(other.ok("POST", "/jobs/query", {}))


def test_a_bulk_action_says_how_many_changed_and_why_the_rest_did_not(grid, api, outsider):
    grid.submit(f"{SLEEPER}queue 3")
    grid.submit(by=outsider)
    grid.act("hold", "1.0")
    outcome = api.ok("POST", "/jobs/actions/hold", {"all": True})
    assert (outcome["matched"], outcome["changed"], sorted(outcome["skipped"].values())) == (4, 2, [1, 1])
    assert grid.job("2.0").state_word == "idle"


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"ids": []},
        {"constraint": ""},
        {"constraint": " "},
        {"constrain": "false"},
        {"scope": "all"},
        {"ids": [], "states": ["idle"]},
        {"owners": [], "constraint": "true"},
        {"ids": [], "mine": True},
        {"ids": ["1."]},
    ],
    ids=str,
)
def test_a_selection_that_names_nothing_does_not_mean_every_job(grid, api, body):
    grid.submit()
    api.refused(400, "POST", "/jobs/actions/remove", body)
    assert grid.job("1.0").state_word == "idle"


def test_a_selection_in_the_address_is_refused_and_not_ignored(grid, api):
    grid.submit()
    assert "in the body" in api.refused(400, "POST", "/jobs/actions/remove?ids=7", {"all": True})
    assert grid.job("1.0").state_word == "idle"


def test_a_jobs_events_start_with_its_submission_and_are_paged(grid, api):
    grid.submit(f"{SLEEPER}queue 2")
    for action, label in (("hold", "1.1"), ("hold", "1.0"), ("release", "1.1")):
        grid.act(action, label)
    first = api.ok("GET", "/jobs/1.1/events?limit=2")
    rest = api.ok("GET", f"/jobs/1.1/events?limit=2&cursor={first['next']}")
    assert [event["kind"] for event in first["events"] + rest["events"]] == ["submitted", "held", "released"]
    assert rest["next"] is None


@pytest.mark.parametrize(
    ("method", "path", "body", "queries"),
    [
        ("GET", "/jobs/1.0", None, 4),
        ("POST", "/jobs/query", {"columns": ["Owner", "Cmd"]}, 4),
        ("POST", "/jobs/totals", {}, 4),
        ("GET", "/machines", None, 4),
        ("GET", "/events", None, 6),
    ],
)
def test_reads_take_a_fixed_number_of_queries(
    grid, api, django_assert_num_queries, method, path, body, queries
):
    for name in "abc":
        grid.join(name)
        grid.submit(f"{SLEEPER}queue 5")
    grid.negotiate()
    with django_assert_num_queries(queries):
        api.ok(method, path, body)


def test_a_jobs_description_leaves_out_its_checkpoints(grid, api):
    grid.submit("executable = /bin/true\ncheckpoint_exit_code = 85\nqueue 2")
    Job.objects.update(attributes={"CheckpointNumber": "2", "CheckpointIsSpooled": "true"})
    text = api.ok("GET", "/jobs/1.1/description")["description"]
    assert "ExitCode = 85" in text
    assert "+Checkpoint" not in text


def test_a_jobs_description_makes_it_again(grid, api):
    grid.submit("executable = /bin/echo\narguments = item $(Process)\nqueue 3")
    text = api.ok("GET", "/jobs/1.2/description")["description"]
    assert api.ok("POST", "/previews", {"description": text})["commands"] == ["/bin/echo item 2"]
