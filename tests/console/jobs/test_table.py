import csv
import html
import json
import re

import pytest

from console.jobs import search
from console.jobs.pages import bulk
from scheduler.jobs import queries
from tests.support.fake_pool import SLEEPER
from tests.support.forms import hidden_fields

HTMX = {"HX-Request": "true"}
FILTER_ERROR = r'id="filter-error"[^>]*>[^<]'


def labels(answer):
    """The jobs in the table. A refused filter shows none either, and must not pass for an empty result."""
    assert answer.status_code == 200
    assert not re.search(FILTER_ERROR, answer.text)
    return re.findall(r'<tr id="job-([\d.]+)"', answer.text)


def address_in(answer, pattern):
    return (found := re.search(pattern, answer.text)) and html.unescape(found[1])


def streamed(answer):
    return answer.getvalue().decode()


@pytest.fixture
def small_steps(monkeypatch):
    """So that a few jobs take as many steps as a million would."""
    monkeypatch.setattr(queries, "BATCH", 4)
    monkeypatch.setattr(search, "STEP_SECONDS", 0)
    monkeypatch.setattr(bulk, "STEP_SECONDS", 0)


@pytest.mark.parametrize(
    ("query", "procs"),
    [
        ({"state": "history"}, "310"),
        ({"state": "failed"}, "1"),
        ({"state": "queue", "sort": "id"}, "2456789"),
        ({"owner": "ADA", "state": "idle"}, "98"),
        ({"owner": "nobody"}, ""),
        ({"submission": 2}, ""),
        ({"since": "2099-01-01T00:00"}, ""),
        ({"until": "2099-01-01T00:00", "state": "held"}, "2"),
        ({"q": "DISK is"}, "2"),
        ({"cause": "1.0"}, "2"),
        ({"constraint": "size < 3 || ExitCode == 3"}, "981"),
        ({"constraint": "Size > 7", "sort": "-Size"}, "012"),
        ({"constraint": "ProcId < 3", "sort": "-ExitCode"}, "102"),
    ],
    ids=str,
)
def test_the_table_shows_the_jobs_that_its_filter_asks_for_in_order(ada, busy, query, procs):
    assert labels(ada.get("/jobs/", query)) == [f"1.{proc}" for proc in procs]


@pytest.mark.parametrize(
    "query", ["sort=id", "sort=id&state=queue", "sort=id&constraint=Size<1", "sort=-Size"]
)
def test_pages_neither_skip_nor_repeat(ada, grid, query):
    grid.submit(f"{SLEEPER}+Size = -$(Process)\nqueue 120")
    seen, onward = [], f"?{query}"
    while onward:
        answer = ada.get(f"/jobs/{onward}")
        seen += labels(answer)
        onward = address_in(answer, r'href="([^"]*)" rel="next"')
    assert seen == [f"1.{proc}" for proc in range(120)]


def test_a_long_scan_shows_progress_and_can_be_cancelled_and_taken_up_again(ada, busy, small_steps):
    answer = ada.get("/jobs/", {"constraint": "Size > 4", "sort": "-Size"})
    assert "Searching: 4 of about 10 jobs" in answer.text
    answer = ada.get("/jobs/" + address_in(answer, r'id="scan-stop"[^>]* hx-get="([^"]*)"'))
    assert "Stopped after 4" in answer.text
    assert 'hx-trigger="load"' not in answer.text
    while onward := address_in(answer, r'id="scan-(?:on|\d+)"[^>]* hx-get="([^"]*)"'):
        answer = ada.get(f"/jobs/{onward}")
    assert labels(answer) == [f"1.{proc}" for proc in range(6)]
    assert labels(ada.get(address_in(answer, r'ws-connect="/live([^"]*)"'))) == labels(answer)


@pytest.mark.parametrize(
    "query",
    [
        {"constraint": "<b> =="},
        {"constraint": "1+" * 100_000 + "1"},
        {"columns": "a-b"},
        {"sort": "--"},
        {"since": "soon"},
        {"state": "asleep"},
        {"after": "9" * 30},
        {"q": "\0"},
        {"ownr": "bob"},
        {"state": ["held", "idle"]},
        {"since": "0001-01-01T00:00+14:00"},
    ],
    ids=lambda query: str(query)[:30],
)
def test_a_bad_filter_is_answered_beside_the_box(ada, busy, query):
    answer = ada.get("/jobs/", query, headers=HTMX)
    assert (answer.status_code, answer["HX-Retarget"]) == (400, "#filter-error")
    assert "<b>" not in answer.text
    opened = ada.get("/jobs/", query).text
    assert re.search(FILTER_ERROR, opened)
    assert "No job matches" not in opened


def test_an_action_goes_in_steps_and_leaves_alone_what_came_after_its_count(ada, busy, small_steps):
    address = "/jobs/actions/hold/?state=queue"
    answer, steps = ada.get(address), 0
    assert "Hold 7 jobs?" in answer.text
    busy.submit()
    while form := hidden_fields(answer):
        answer, steps = ada.post(address, {"reason": "maintenance"} | form), steps + 1
    assert steps == 2
    assert "Held 6 of 7 jobs" in answer.text
    assert "Cannot hold a job that is held." in answer.text
    assert busy.job("1.4").hold_reason == "maintenance (by user ada)"
    assert busy.job("2.0").state_word == "idle"


@pytest.mark.parametrize("query", ["constrant=false", "constraint=Size<", "state=asleep", "q=a&q=", "id="])
def test_an_unknown_or_faulty_filter_never_means_every_job(ada, busy, query):
    for method in (ada.get, ada.post):
        assert method(f"/jobs/actions/remove/?{query}").status_code == 400
    assert busy.job("1.9").state_word == "idle"


def test_the_confirmation_states_the_filter_and_counts_what_the_user_may_change(
    ada, grid, outsider, operator, client_of
):
    grid.submit(f"{SLEEPER}queue 2")
    grid.submit(f"{SLEEPER}queue 5", by=outsider)
    address = "/jobs/actions/remove/?state=idle&constraint=ProcId<9"
    asked = ada.get(address).text
    for words in ("Remove 2 jobs?", "ProcId&lt;9", "<dd>Idle", "Those of other users are left alone."):
        assert words in asked
    asked = client_of(operator).get("/jobs/actions/remove/").text
    for words in ("Remove 7 jobs?", "No filter is set", "ada, bob"):
        assert words in asked
    assert "belong to other users" in ada.get("/jobs/actions/remove/?owner=bob").text


def test_a_job_that_comes_to_match_after_the_count_is_left_alone(ada, grid):
    grid.submit(f"{SLEEPER}queue 4")
    for label in ("1.1", "1.3"):
        grid.act("hold", label)
    address = "/jobs/actions/remove/?state=held"
    form = hidden_fields(ada.get(address))
    for label in ("1.0", "1.2"):
        grid.act("hold", label)
    assert "Removed 2 jobs." in ada.post(address, form).text
    assert [grid.job(f"1.{proc}").state_word for proc in range(4)] == ["held", "removed"] * 2


def test_the_admin_site_removes_only_the_jobs_that_it_has_counted(grid, admin, client_of):
    grid.submit()
    client, choice = client_of(admin), {"action": "remove", "select_across": 1, "_selected_action": 1}
    form = hidden_fields(client.post("/admin/scheduler/job/", choice))
    grid.submit()
    client.post("/admin/scheduler/job/", form | {"confirmed": "yes"})
    assert [grid.job(label).state_word for label in ("1.0", "2.0")] == ["removed", "idle"]


def test_exports_keep_formulas_and_escapes_harmless(ada, grid):
    grid.submit(f'{SLEEPER}+Note = " @SUM(1)"\n+Below = -3\nhold = true\nqueue', name='=1+1\x1b[31m,"x"')
    (record,) = csv.DictReader(streamed(ada.get("/jobs/export.csv?columns=Note,Below")).splitlines())
    assert (record["JobBatchName"], record["Note"], record["Below"]) == ('\'=1+1,"x"', "' @SUM(1)", "-3")
    assert '"JobBatchName":"=1+1\\u001b[31m' in streamed(ada.get("/jobs/export.json"))


def test_an_outsider_learns_nothing_by_filter_column_or_export_and_changes_nothing(client_of, outsider, busy):
    bob = client_of(outsider)
    for query in ({"q": "disk is"}, {"constraint": "Size > 0"}, {"cause": "1.0"}):
        assert labels(bob.get("/jobs/", query)) == []
    shown = [bob.get(address).text for address in ("/", "/jobs/?columns=HoldReason,Cmd", "/submissions/1/")]
    shown += [streamed(bob.get(f"/jobs/export.{kind}")) for kind in ("csv", "json")]
    assert not re.search('disk is full|/bin/sleep 600|/bin/sleep"|/bin/sleep,', "".join(shown))
    for page in ("", "attributes/", "stdout/", "files/"):
        assert bob.get(f"/jobs/1.1/{page}").status_code == 403
    assert bob.get("/jobs/actions/edit/?id=1.4&name=Args").status_code == 403
    assert bob.post("/jobs/check-attribute/?id=1.4", {"name": "A", "value": "Args"}).status_code == 403
    assert bob.post("/jobs/1.4/hold/").status_code == 403
    assert "Removed 0 of 7" in bob.post("/jobs/actions/remove/", {"total": 7}).text


def test_the_json_export_spells_values_as_rest_does(ada, grid):
    grid.submit(f'{SLEEPER}+Tags = {{"a"}}\n+Far = real("INF")\nqueue')
    (record,) = json.loads(streamed(ada.get("/jobs/export.json?columns=Tags,Far")))
    assert (record["Tags"], record["Far"]) == ({"expr": '{ "a" }'}, {"expr": 'real("INF")'})
